// A MachineSet's status counts the Machines that have all of its template's labels. So a Machine loses one of them as it is
// marked, and the count drops once the controller has seen that.
//
// Orphaning the Machine, as on Cluster API, will not do: when this controller loses a race to adopt one, it buys another.
import type { MachineSet } from "../../../api/machine-api.js";
import { matchesSelector } from "../../../kube/selector.js";
import type { Receipt } from "../sets/dialect.js";

const WANTED_LABEL = "slipway.dev/wanted";
/** Labels that a Machine can do without as it goes. Sets that OpenShift's installer makes have the last two. */
const DISPENSABLE = [
  WANTED_LABEL,
  "machine.openshift.io/cluster-api-machine-type",
  "machine.openshift.io/cluster-api-machine-role",
];

export const receipt: Receipt = {
  templateLabels: { [WANTED_LABEL]: "true" },
  request({ spec: { selector, template } }, { metadata: { labels } }): object {
    const key = DISPENSABLE.find((dispensable) => {
      const { [dispensable]: _, ...rest } = labels ?? {};
      // A Machine that the selector no longer matched would leave the set, and be replaced.
      return template.metadata?.labels?.[dispensable] !== undefined && matchesSelector(selector, rest);
    });
    return key ? { labels: { [key]: null } } : {};
  },
  isGiven({ spec, status }: MachineSet, machines): boolean {
    const matchLabels = spec.template.metadata?.labels;
    const fullyLabeled = machines.filter(({ metadata }) => matchesSelector({ matchLabels }, metadata.labels));
    return (status?.replicas ?? 0) === machines.length && (status?.fullyLabeledReplicas ?? 0) === fullyLabeled.length;
  },
};
