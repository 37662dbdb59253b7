// What the cluster offers, and what of it the caller may use.
import { AppWrappers, AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { MachineDeployments } from "../../api/cluster-api.js";
import { NodePools } from "../../api/karpenter.js";
import { KfDefs } from "../../api/kfdef.js";
import { InferenceServices } from "../../api/kserve.js";
import { MachineSets } from "../../api/machine-api.js";
import { MachineCatalogs, MachineReports } from "../../api/machine-catalog.js";
import { MachineClaims } from "../../api/machine-claim.js";
import { MachineGrants } from "../../api/machine-grant.js";
import { MachineUsages } from "../../api/machine-usage.js";
import { Accounts } from "../../api/nim.js";
import { NumaResourcesOperators } from "../../api/numa.js";
import { ClusterVersions, Infrastructures } from "../../api/openshift.js";
import { ProvisioningRequests } from "../../api/provisioning-request.js";
import { QueueReports } from "../../api/queue-report.js";
import { RayClusters } from "../../api/ray.js";
import { callerMay, type PolicyRule } from "../../api/rbac.js";
import { Istios, ServiceMeshControlPlanes } from "../../api/service-mesh.js";
import type { KubeClient } from "../../kube/client.js";
import { firstServed, serves } from "../../kube/discovery.js";
import { ifVisible } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { mapConcurrently } from "../../support/async.js";
import { groupBy } from "../../support/collections.js";
import { type Finding, ok, warning } from "./finding.js";

export async function checkPlatform(client: KubeClient): Promise<Finding> {
  const { gitVersion } = await client.request<{ gitVersion: string }>({ method: "GET", path: "/version" });
  const kubernetes = `Kubernetes ${gitVersion} at ${client.connection.server}`;
  if (!(await serves(client, ClusterVersions))) return ok("platform", kubernetes);
  const infrastructure = await ifVisible(client.get(Infrastructures, { name: "cluster" }));
  const hosted = infrastructure?.status?.controlPlaneTopology === "External" ? " with a hosted control plane" : "";
  return ok("platform", `OpenShift${hosted}, on ${kubernetes}`);
}

interface Need {
  /** The kinds that provide it. Any one of them is enough. */
  readonly kinds: readonly Kind[];
  readonly lack: string;
  readonly remedy: string;
}

function ownCrd(kind: Kind): Need {
  return { kinds: [kind], lack: `the ${kind.kind} CRD is not installed`, remedy: "Install Slipway with this part on." };
}

const NEEDS: Readonly<Record<string, readonly Need[]>> = {
  queue: [AppWrappers, QueueReports].map(ownCrd),
  capacity: [
    ...[MachineGrants, MachineClaims, MachineUsages, MachineCatalogs, MachineReports].map(ownCrd),
    {
      kinds: [MachineSets, MachineDeployments, NodePools, ProvisioningRequests],
      lack: "none of the Machine API, Cluster API, Karpenter and ProvisioningRequest is served here",
      remedy: "Unless OCM or a management cluster supplies machines, none can be bought: see docs/platforms.md.",
    },
  ],
  ray: [{ kinds: [RayClusters], lack: "KubeRay is not installed", remedy: "Install the KubeRay operator." }],
  nim: [
    ownCrd(Accounts),
    { kinds: [InferenceServices], lack: "KServe is not installed", remedy: "Install KServe to serve models." },
  ],
  numa: [ownCrd(NumaResourcesOperators)],
  mesh: [
    ownCrd(KfDefs),
    {
      kinds: [ServiceMeshControlPlanes, Istios],
      lack: "no service mesh operator is installed",
      remedy: "Install OpenShift Service Mesh or the Sail operator to use the mesh plugin.",
    },
  ],
};

export async function checkPart(client: KubeClient, part: string): Promise<Finding> {
  const check = `part/${part}`;
  if (part === "queue" && (await serves(client, AppWrappersV1beta2))) {
    const message = "AppWrappers are v1beta2 here, so Kueue queues them and this part is idle";
    return warning(check, message, "Use Kueue, with Slipway's admission check for machines: see docs/platforms.md.");
  }
  const needs = NEEDS[part] ?? [];
  const served = await Promise.all(needs.map(({ kinds }) => firstServed(client, kinds)));
  const unmet = needs.filter((_, index) => !served[index]);
  if (unmet.length === 0) return ok(check, `can work here, with ${served.map((kind) => kind?.kind).join(" and ")}`);
  return warning(check, unmet.map(({ lack }) => lack).join("; "), unmet.map(({ remedy }) => remedy).join(" "));
}

export async function checkRights(client: KubeClient, part: string, rules: readonly PolicyRule[]): Promise<Finding> {
  const { namespace } = client;
  const actions = rules.flatMap(({ apiGroups: [group = ""] = [], resources = [], verbs }) =>
    resources.flatMap((path) => verbs.map((verb) => ({ group, path, verb }))),
  );
  const denials = await mapConcurrently(actions, 8, async ({ group, path, verb }) => {
    const [resource = "", subresource] = path.split("/");
    return (await callerMay(client, { verb, group, resource, subresource, namespace })) ? [] : [{ path, verb }];
  });
  const lacks = [...groupBy(denials.flat(), ({ path }) => path)].map(
    ([path, denied]) => `${path} (${denied.map(({ verb }) => verb).join(", ")})`,
  );
  if (lacks.length === 0) return ok(`rights/${part}`, `you have all that a user needs in namespace ${namespace}`);
  return warning(
    `rights/${part}`,
    `in namespace ${namespace} you lack rights on ${lacks.join(", ")}`,
    `Ask an admin for: kubectl create rolebinding slipway-user --clusterrole slipway-user --user YOU -n ${namespace}`,
  );
}
