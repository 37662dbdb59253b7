#!/bin/sh
# Runs a command where a real kubelet cannot change this machine: in network, mount and process namespaces of its own.
set -eu

if [ -z "${SLIPWAY_ISOLATED:-}" ]; then
  [ "$(uname -s)" = Linux ] && [ "$(id -u)" = 0 ] || { echo "error: these tests need Linux and root" >&2; exit 1; }
  for program in containerd ctr runc busybox ip unshare; do
    command -v "$program" >/dev/null ||
      { echo "error: $program is missing. On Debian: apt-get install containerd runc busybox-static iproute2" >&2; exit 1; }
  done
  # There is no network inside.
  node dist/slipway.js sandbox fetch etcd kube-apiserver kubectl kubelet helm kustomize >/dev/null
  SLIPWAY_ISOLATED=1 exec unshare --net --mount --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi

mount --make-rshared /
for directory in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$directory"; done

# The kubelet insists on these values, and would set them for the whole machine.
pretend() {
  file=$(mktemp -p /run)
  echo "$2" >"$file"
  mount --bind "$file" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend kernel/panic 10
pretend kernel/panic_on_oops 1

ip link set lo up
# Not exec: as process 1, this shell reaps the containers' orphans.
"$@"
