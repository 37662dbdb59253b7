import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { ObjectReference } from "./core.js";

export interface Event extends KubeObject {
  eventTime: string;
  type: "Normal" | "Warning";
  reason: string;
  action: string;
  note?: string;
  regarding: ObjectReference;
  reportingController: string;
  reportingInstance: string;
  series?: { count: number; lastObservedTime: string };
}

export const Events = defineKind<Event>("events.k8s.io/v1", "Event", "events");
