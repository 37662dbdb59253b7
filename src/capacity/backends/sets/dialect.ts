// OpenShift's Machine API and Cluster API work alike: a set keeps a number of Machines. A `Dialect` describes what
// differs between them.
import type { Taint } from "../../../api/core.js";
import type { KubeClient } from "../../../kube/client.js";
import type { Kind } from "../../../kube/kind.js";
import type { KubeObject, Stored, StringMap } from "../../../kube/objects.js";
import type { LabelSelector } from "../../../kube/selector.js";

export interface ScalableSet extends KubeObject {
  spec: {
    replicas?: number;
    clusterName?: string;
    selector: LabelSelector;
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec?: object };
  };
}

export type AnyMachine = Stored<KubeObject>;

export interface MachineProgress {
  readonly node: string | undefined;
  /**
   * Set once the Machine can never run. A scale-down removes such a Machine first, like one that is annotated for
   * deletion.
   */
  readonly failure: string | undefined;
  readonly delay: string | undefined;
  /** Unset while the Machine has no instance. */
  readonly launchedAt: string | undefined;
  /** When the cloud was told to terminate the instance, if the Machine shows that. */
  readonly terminatedAt?: string | undefined;
}

/** How a set's controller is made to show that its cache has a Machine's mark for deletion. */
export interface Receipt {
  /** Labels that a copy's template needs for it. */
  readonly templateLabels?: StringMap;
  /** A patch of the Machine's metadata that is written with the mark, and that the controller answers. */
  request(set: ScalableSet, machine: AnyMachine): object;
  /** Whether it has answered every request among these, which are all the live Machines of the set. */
  isGiven(set: ScalableSet, machines: readonly AnyMachine[]): boolean;
}

export interface Dialect {
  readonly sets: Kind<ScalableSet>;
  readonly machines: Kind;
  /** The label by which a Machine names its set. */
  readonly memberLabel: string;
  /** A scale-down prefers Machines with any of these. We set the first. */
  readonly deleteAnnotations: readonly [string, ...string[]];
  readonly receipt: Receipt;
  /** With these, a Machine is removed without a drain. */
  readonly forceAnnotations: readonly string[];
  typeOf(set: ScalableSet): string | undefined;
  setOf(machine: KubeObject): string | undefined;
  progressOf(machine: KubeObject): MachineProgress;
  /**
   * Returns a Machine's spec, changed so that its Node registers with these labels and taints, if the API allows that.
   */
  marked(spec: object | undefined, labels: StringMap, taints: readonly Taint[]): object | undefined;
  /** Whether the set is replacing its Machines, during which a scale-down may take any of them. */
  isRollingOut?(set: ScalableSet, machines: readonly AnyMachine[]): boolean;
  /** Set if a copy of a set needs other objects too, such as its own templates. */
  readonly companions?: {
    /** Ways to create the copy, tried in order until the API accepts one. */
    variants(copy: ScalableSet, source: ScalableSet): ScalableSet[];
    create(client: KubeClient, copy: Stored<ScalableSet>): Promise<void>;
    remove(client: KubeClient, copy: Stored<ScalableSet>): Promise<void>;
  };
}
