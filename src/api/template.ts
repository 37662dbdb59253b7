import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface Template extends KubeObject {
  objects?: KubeObject[];
}

export const Templates = defineKind<Template>("template.openshift.io/v1", "Template", "templates");
