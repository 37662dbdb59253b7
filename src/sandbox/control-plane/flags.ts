import { LOOPBACK } from "../ports.js";
import type { Etcd } from "./etcd.js";
import type { Pki } from "./pki.js";
import type { Flags } from "./server.js";

export function apiServerFlags(port: number, pki: Pki, etcd: Etcd): Flags {
  return {
    "bind-address": LOOPBACK,
    "advertise-address": LOOPBACK,
    "secure-port": port,
    // The reconciler refuses a loopback address.
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": "10.96.0.0/16",
    "etcd-servers": etcd.url,
    "etcd-cafile": etcd.pki.files.ca,
    "etcd-certfile": etcd.pki.files.cert,
    "etcd-keyfile": etcd.pki.files.key,
    "tls-cert-file": pki.files.cert,
    "tls-private-key-file": pki.files.key,
    "client-ca-file": pki.files.ca,
    "kubelet-client-certificate": pki.files.cert,
    "kubelet-client-key": pki.files.key,
    "service-account-issuer": `https://${LOOPBACK}:${port}`,
    "service-account-key-file": pki.files.cert,
    "service-account-signing-key-file": pki.files.key,
    "authorization-mode": "RBAC",
    "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
    // It wants each namespace's default account, which comes late, or never without a controller manager.
    "disable-admission-plugins": "ServiceAccount",
    "allow-privileged": true,
    "etcd-count-metric-poll-period": 0,
    profiling: false,
  };
}

/** Those that Slipway's workloads depend on. Each other one would cost watches and CPU. */
const CONTROLLERS = [
  "clusterrole-aggregation-controller",
  "daemonset-controller",
  "deployment-controller",
  "disruption-controller",
  "garbage-collector-controller",
  "job-controller",
  "namespace-controller",
  "node-lifecycle-controller",
  "persistentvolume-binder-controller",
  "persistentvolumeclaim-protection-controller",
  "pod-garbage-collector-controller",
  "replicaset-controller",
  "resourcequota-controller",
  "serviceaccount-controller",
  "statefulset-controller",
  "taint-eviction-controller",
  "ttl-after-finished-controller",
];

export function schedulerFlags(kubeconfig: string): Flags {
  return { kubeconfig, "secure-port": 0, "leader-elect": false, "kube-api-qps": 500, "kube-api-burst": 1000 };
}

export function controllerManagerFlags(kubeconfig: string, directory: string): Flags {
  return {
    ...schedulerFlags(kubeconfig),
    controllers: CONTROLLERS.join(","),
    // The default is a system directory, which it would create.
    "flex-volume-plugin-dir": directory,
    // Lets the kubelet stand-ins renew their leases rarely.
    "node-monitor-grace-period": "5m",
    // A new Node that is seen before it is Ready keeps a taint until the next look.
    "node-monitor-period": "250ms",
  };
}
