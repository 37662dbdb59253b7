// The operators that Slipway replaces act on the same objects, so each part stays idle while its predecessor runs.
import type { KubeClient } from "../kube/client.js";
import type { Kind } from "../kube/kind.js";
import { type KubeObject, keyOf } from "../kube/objects.js";
import { getOrCreate } from "../support/collections.js";
import { AppWrappers } from "./appwrapper.js";
import { KfDefs } from "./kfdef.js";
import { MachineSets } from "./machine-api.js";
import { Accounts } from "./nim.js";
import { NumaResourcesOperators } from "./numa.js";
import { RayClusters } from "./ray.js";
import { type ResourceAttributes, serviceAccountUser, userMay } from "./rbac.js";
import type { Deployment } from "./workloads.js";

interface Predecessor {
  /** Matches the name of its Deployment. */
  readonly name: RegExp;
  readonly parts: readonly string[];
  /**
   * Its ServiceAccount has one of these rights cluster-wide. A tenant can copy a Deployment's name, but not its rights.
   */
  readonly rights: readonly ResourceAttributes[];
}

function writing({ group, plural }: Kind, subresources = ["", "status"]): ResourceAttributes[] {
  return subresources.flatMap((subresource) =>
    ["update", "patch"].map((verb) => ({ verb, group, resource: plural, subresource })),
  );
}

const PREDECESSORS: readonly Predecessor[] = [
  { name: /^(mcad-controller|codeflare-operator-manager)/, parts: ["queue", "capacity"], rights: writing(AppWrappers) },
  { name: /^instascale/, parts: ["capacity"], rights: [...writing(AppWrappers), ...writing(MachineSets, [""])] },
  // A CodeFlare operator that only has MCAD built in creates RayClusters too, but never finalizes them.
  { name: /^codeflare-operator-manager/, parts: ["ray"], rights: writing(RayClusters, ["finalizers"]) },
  { name: /^odh-model-controller/, parts: ["nim"], rights: writing(Accounts) },
  { name: /^numaresources-controller-manager/, parts: ["numa"], rights: writing(NumaResourcesOperators) },
  { name: /^(opendatahub|rhods|kubeflow)-operator/, parts: ["mesh"], rights: writing(KfDefs) },
];

export type Suspect = KubeObject & { readonly account: string };

/** The account of a Deployment that runs under a predecessor's name. */
export function asSuspect({ metadata, spec, status }: Deployment): Pick<Suspect, "account"> | undefined {
  const runs = spec.replicas !== 0 || (status?.replicas ?? 0) > 0;
  if (!runs || !PREDECESSORS.some(({ name }) => name.test(metadata.name))) return undefined;
  return { account: spec.template.spec.serviceAccountName || "default" };
}

export interface RunningPredecessor {
  /** As NAMESPACE/NAME. */
  readonly deployment: string;
  readonly part: string;
}

/** The suspects that really are predecessors, going by their rights. `isTrusted` may waive that check. */
export async function confirmPredecessors(
  client: KubeClient,
  suspects: readonly Suspect[],
  isTrusted: (part: string, namespace: string) => boolean = () => false,
): Promise<RunningPredecessor[]> {
  const found: RunningPredecessor[] = [];
  const answers = new Map<string, Promise<boolean[]>>();
  for (const { metadata, account } of suspects) {
    const { namespace = "" } = metadata;
    const user = serviceAccountUser({ name: account, namespace });
    for (const [index, { name, parts, rights }] of PREDECESSORS.entries()) {
      if (!name.test(metadata.name)) continue;
      const ask = (): Promise<boolean[]> => Promise.all(rights.map((right) => userMay(client, user, right)));
      const isReal = (await getOrCreate(answers, `${index} ${user.username}`, ask)).includes(true);
      const affected = parts.filter((part) => isReal || isTrusted(part, namespace));
      found.push(...affected.map((part) => ({ deployment: keyOf(metadata), part })));
    }
  }
  return found;
}
