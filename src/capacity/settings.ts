import * as z from "zod";
import { PREDECESSOR_NAMESPACES } from "../api/predecessors.js";
import { tryParseQuantity } from "../kube/quantity.js";
import { isPrivateChannel } from "../support/http.js";
import { duration, looseBoolean, looseCount, looseString, section } from "../support/schema.js";

const limits = { maxMachines: looseCount().optional(), maxGpus: looseCount().optional() };
const positive = duration().refine((ms) => ms > 0, "must be above 0");
const quantity = looseString().refine(
  (text) => (tryParseQuantity(text) ?? 0) > 0,
  "is not a quantity such as 4 or 16Gi",
);
const url = z.string().refine(isPrivateChannel, "is not an https URL");

export const capacitySettings = section({
  backend: z.enum(["auto", "machine-api", "cluster-api", "ocm"]).default("auto"),
  strategy: z.enum(["duplicate", "reuse"]).optional(),
  ...limits,
  maxMachines: looseCount().default(10),
  perNamespace: section(limits),
  namespaces: z.record(z.string(), section(limits)).default({}),
  machineTypes: z
    .record(z.string(), section({ cpu: quantity, memory: quantity, gpus: looseCount().default(0) }))
    .default({}),
  provisioningTimeout: positive.prefault("15m"),
  retries: looseCount().default(3),
  retryDelay: positive.prefault("1m"),
  idleTimeout: positive.prefault("30m"),
  maxHoldTime: positive.optional(),
  releaseTimeout: positive.prefault("15m"),
  nameLabels: looseBoolean().default(false),
  releaseAll: looseBoolean().default(false),
  predecessorNamespaces: z.array(z.string()).default([...PREDECESSOR_NAMESPACES]),
  clusterApi: section({
    kubeconfig: z.string().optional(),
    namespace: z.string().optional(),
    clusterName: looseString().optional(),
  }).refine(
    ({ kubeconfig, namespace, clusterName }) => !kubeconfig || (namespace && clusterName),
    "a management cluster runs other clusters too, so kubeconfig needs namespace and clusterName",
  ),
  ocm: section({
    url: url.default("https://api.openshift.com"),
    tokenUrl: url.default("https://sso.redhat.com/auth/realms/redhat-external/protocol/openid-connect/token"),
    secretNamespace: z.string().optional(),
  }),
});

export type CapacitySettings = z.output<typeof capacitySettings>;
