// The rules by which a group's pods keep apart or stay together, as far as they decide how many Nodes it needs.
import { HOSTNAME_LABEL } from "../api/core.js";
import { type LabelSelector, meetsRequirement, requirementsOf } from "../kube/selector.js";
import { type JsonObject, valueAt } from "../support/json.js";
import type { PodGroup } from "./demand.js";
import { asObjects } from "./fields.js";

export interface Spread {
  /** The most pods of the group on one Node. */
  readonly perNode: number;
  /** All of them must share one Node. */
  readonly oneNode: boolean;
  /** It has a rule about other pods on its Node, so it must not share Nodes with another group. */
  readonly exclusive: boolean;
  /** Set if the pods must be spread over the values of a Node label, such as the zone. */
  readonly across?: {
    readonly key: string;
    /** The most pods for each value, if there are this many values. */
    limit(values: number): number;
  };
}

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
/** Labels that a pod gets from its controller or from the queue, and that its template therefore does not show. */
const ADDED_LABEL =
  /^(job-name|controller-uid|resourceName|appwrapper\.mcad\.ibm\.com)$|^(batch\.kubernetes\.io|ray\.io|training\.kubeflow\.org|jobset\.sigs\.k8s\.io)\//;

export function spreadOf({ spec, labels = {}, count }: Pick<PodGroup, "spec" | "labels" | "count">): Spread {
  const selectsItself = ({ labelSelector }: JsonObject): boolean =>
    Boolean(labelSelector) &&
    requirementsOf(labelSelector as LabelSelector).every(
      (one) => meetsRequirement(one, labels) || (!(one.key in labels) && ADDED_LABEL.test(one.key)),
    );
  const terms = (rule: string): JsonObject[] => asObjects(valueAt(spec, ["affinity", rule, REQUIRED]), rule);
  const isPerNode = ({ topologyKey }: JsonObject): boolean => topologyKey === HOSTNAME_LABEL;
  const apart = terms("podAntiAffinity");
  const even = asObjects(spec.topologySpreadConstraints, "topologySpreadConstraints").filter(
    (rule) => rule.whenUnsatisfiable !== "ScheduleAnyway" && selectsItself(rule),
  );
  // With fewer domains than minDomains, the scheduler measures the skew against an empty one.
  const skewLimit = ({ maxSkew = 1, minDomains = 1 }: JsonObject, values: number): number =>
    values < Number(minDomains) ? Number(maxSkew) : Number.POSITIVE_INFINITY;

  const ports = usesHostPorts(spec);
  const single = ports || apart.filter(isPerNode).some(selectsItself);
  const evenNodes = even.filter(isPerNode).map(({ maxSkew = 1, minDomains = 1 }) => {
    if (Number(minDomains) <= 1) return Number.POSITIVE_INFINITY;
    return Math.max(Number(maxSkew), Math.floor(count / Number(minDomains)));
  });
  const apartAcross = apart.find((term) => !isPerNode(term) && selectsItself(term));
  const evenAcross = even.find((rule) => !isPerNode(rule));
  const across = apartAcross
    ? { key: String(apartAcross.topologyKey), limit: (): number => 1 }
    : evenAcross && { key: String(evenAcross.topologyKey), limit: (n: number): number => skewLimit(evenAcross, n) };
  const oneNode = terms("podAffinity").filter(isPerNode).some(selectsItself);
  return {
    perNode: single ? 1 : Math.min(...evenNodes),
    oneNode,
    exclusive: ports || oneNode || apart.length > 0 || even.length > 0,
    across,
  };
}

function usesHostPorts({ containers, hostNetwork }: Readonly<JsonObject>): boolean {
  return asObjects(containers, "containers")
    .flatMap(({ ports }) => asObjects(ports, "ports"))
    .some(({ hostPort }) => hostNetwork === true || Boolean(hostPort));
}
