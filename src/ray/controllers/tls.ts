// Mutual TLS between Ray's processes and with its clients: each pod signs a certificate of its own as it starts.
import type { Container, EnvVar, PodSpec, ResourceList } from "../../api/pod.js";
import { headServiceName, podTemplatesOf, type RayCluster } from "../../api/ray.js";
import { CERT_CONTAINER, childNames } from "../conventions.js";

/** The key in the `tlsHosts` ConfigMap: host names, separated by spaces. */
export const HOSTS_KEY = "hosts";

const CA_MOUNT = { name: "ca-vol", mountPath: "/home/ray/workspace/ca", readOnly: true };
const TLS_MOUNT = { name: "server-cert", mountPath: "/home/ray/workspace/tls" };

const TLS_VARIABLES: EnvVar[] = [
  { name: "RAY_USE_TLS", value: "1" },
  { name: "RAY_TLS_SERVER_CERT", value: `${TLS_MOUNT.mountPath}/server.crt` },
  { name: "RAY_TLS_SERVER_KEY", value: `${TLS_MOUNT.mountPath}/server.key` },
  { name: "RAY_TLS_CA_CERT", value: `${TLS_MOUNT.mountPath}/ca.crt` },
];

// Host names are passed in variables, so that none is ever part of the command. KubeRay sets FQ_RAY_IP.
const CERT_SCRIPT = `set -ef
cd "$TLS_DIR"
names="DNS:localhost,IP:127.0.0.1,IP:$POD_IP"
for host in $FQ_RAY_IP $SERVICE_HOSTS $CLIENT_HOSTS; do names="$names,DNS:$host"; done
printf '%s\\n' '[req]' 'distinguished_name=dn' '[dn]' '[ray]' "subjectAltName=$names" \\
  'basicConstraints=CA:FALSE' 'extendedKeyUsage=serverAuth,clientAuth' > openssl.cnf
openssl req -config openssl.cnf -new -newkey rsa:2048 -nodes -subj /CN=ray -keyout server.key -out server.csr
openssl rand -hex 16 > serial
openssl x509 -req -in server.csr -CA "$CA_DIR/ca.crt" -CAkey "$CA_DIR/ca.key" -CAserial serial \\
  -sha256 -days 3650 -extfile openssl.cnf -extensions ray -out server.crt
cat "$CA_DIR/ca.crt" > ca.crt
`;

export function hasCertStep({ initContainers }: PodSpec): boolean {
  return initContainers?.some(({ name }) => name === CERT_CONTAINER) ?? false;
}

/** Changes `cluster` in place. It adds only what is missing, since an apply replaces some of these lists and not others. */
export function addTls(cluster: RayCluster): void {
  const { spec } = cluster;
  for (const { spec: pod } of podTemplatesOf(spec)) {
    const [ray] = pod.containers;
    if (!ray) continue;
    const isHead = pod === spec.headGroupSpec.template.spec;
    // An apply keeps the init container that we added before, so it is updated to follow Ray's image and size.
    const step = certStep(cluster, ray, isHead);
    const { image, imagePullPolicy, securityContext, resources } = step;
    pod.initContainers = withNamed(pod.initContainers, [step]).map((init) =>
      isOurStep(init) ? { ...init, image, imagePullPolicy, securityContext, resources } : init,
    );
    pod.volumes = withNamed(pod.volumes, [
      { name: CA_MOUNT.name, secret: { secretName: childNames(cluster).caSecret } },
      { name: TLS_MOUNT.name, emptyDir: {} },
    ]);
    useCertificate(ray);
  }
  if (spec.enableInTreeAutoscaling) {
    spec.autoscalerOptions ??= {};
    useCertificate(spec.autoscalerOptions);
  }
}

/** Changes `cluster` in place, undoing `addTls`. */
export function removeTls({ spec }: RayCluster): void {
  const stripped = podTemplatesOf(spec).filter(({ spec: pod }) => pod.initContainers?.some(isOurStep));
  for (const { spec: pod } of stripped) {
    pod.initContainers = pod.initContainers?.filter((init) => !isOurStep(init));
    pod.volumes = pod.volumes?.filter(({ name }) => name !== CA_MOUNT.name && name !== TLS_MOUNT.name);
  }
  const autoscaler = stripped.length > 0 ? spec.autoscalerOptions : undefined;
  for (const container of [...stripped.map((pod) => pod.spec.containers[0]), autoscaler]) {
    if (!container) continue;
    container.env = container.env?.filter(
      ({ name, value }) => !TLS_VARIABLES.some((ours) => ours.name === name && ours.value === value),
    );
    container.volumeMounts = container.volumeMounts?.filter(({ name }) => name !== TLS_MOUNT.name);
  }
}

function isOurStep({ name, env }: Container): boolean {
  return name === CERT_CONTAINER && (env?.some((variable) => variable.name === "CA_DIR") ?? false);
}

/** The CA's key is mounted in the certificate step alone. */
function useCertificate(container: Pick<Container, "env" | "volumeMounts">): void {
  container.env = withNamed(container.env, TLS_VARIABLES);
  container.volumeMounts = withNamed(container.volumeMounts, [TLS_MOUNT]);
}

function certStep(cluster: RayCluster, ray: Container, isHead: boolean): Container {
  const service = headServiceName(cluster);
  const { namespace } = cluster.metadata;
  const ofHead: EnvVar[] = [
    { name: "SERVICE_HOSTS", value: `${service} ${service}.${namespace} ${service}.${namespace}.svc` },
    // The key is required, so the head waits until the router has named its host, and the template never has to change.
    { name: "CLIENT_HOSTS", valueFrom: { configMapKeyRef: { name: childNames(cluster).tlsHosts, key: HOSTS_KEY } } },
  ];
  const sizeOf = (amounts: ResourceList = {}): ResourceList =>
    Object.fromEntries(Object.entries(amounts).filter(([name]) => name === "cpu" || name === "memory"));
  return {
    name: CERT_CONTAINER,
    image: ray.image,
    imagePullPolicy: ray.imagePullPolicy,
    command: ["sh", "-c", CERT_SCRIPT],
    env: [
      { name: "CA_DIR", value: CA_MOUNT.mountPath },
      { name: "TLS_DIR", value: TLS_MOUNT.mountPath },
      { name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      ...(isHead ? ofHead : []),
    ],
    volumeMounts: [CA_MOUNT, TLS_MOUNT],
    securityContext: ray.securityContext,
    // An init container of the same size as Ray's passes any quota or LimitRange that Ray's passes, and adds nothing to
    // the pod's request.
    resources: { requests: sizeOf(ray.resources?.requests), limits: sizeOf(ray.resources?.limits) },
  };
}

/** The list, and after it those of `additions` whose names it lacks. */
export function withNamed<T extends { name: string }>(list: readonly T[] = [], additions: readonly T[]): T[] {
  return [...list, ...additions.filter(({ name }) => !list.some((entry) => entry.name === name))];
}

/** Whether the cluster's pods wait for the CA and the hosts that the operator provides. */
export function awaited(cluster: RayCluster): { authority: boolean; hosts: boolean } {
  const { caSecret, tlsHosts } = childNames(cluster);
  const { volumes = [], initContainers = [] } = cluster.spec.headGroupSpec.template.spec;
  const variables = initContainers.flatMap(({ env = [] }) => env);
  return {
    authority: volumes.some(({ secret }) => secret?.secretName === caSecret),
    hosts: variables.some(({ valueFrom }) => valueFrom?.configMapKeyRef?.name === tlsHosts),
  };
}
