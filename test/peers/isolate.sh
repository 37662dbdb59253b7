#!/bin/sh
# Runs a command in a network namespace that has only loopback, since some controllers listen on every interface.
set -eu

for variable in SLIPWAY_KUBERAY SLIPWAY_KUBERAY_OLD SLIPWAY_MACHINESET SLIPWAY_CLUSTER_API SLIPWAY_KUEUE \
  SLIPWAY_KARPENTER SLIPWAY_KSERVE SLIPWAY_AUTHORINO SLIPWAY_NUMA_SCHEDULER; do
  printenv "$variable" | grep -q . || echo "NOT RUN: the suites that need $variable, which is not set" >&2
done

for program in ip unshare; do
  command -v "$program" >/dev/null ||
    { echo "error: $program is missing. On Debian: apt-get install iproute2 util-linux" >&2; exit 1; }
done
# There is no network inside.
node dist/slipway.js sandbox fetch etcd kube-apiserver kubectl kustomize ray >/dev/null
[ "$(id -u)" = 0 ] || as_root=--map-root-user
SLIPWAY_LOOPBACK_ONLY=1 exec unshare --net ${as_root:-} sh -c 'ip link set lo up && exec "$@"' isolated "$@"
