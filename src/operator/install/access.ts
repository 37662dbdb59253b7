import type { CustomResourceDefinition } from "../../api/crd.js";
import type { Manifest } from "../../kube/objects.js";
import { type Instance, instancesOf } from "../instance.js";
import type { Settings } from "../settings.js";
import { accountObjects, offeredRoles, partRoles } from "./rbac.js";
import { webhookConfiguration } from "./webhooks.js";

/** The CRDs of the parts that are on. */
export function installedCrds(settings: Settings): Array<CustomResourceDefinition & Manifest> {
  return instancesOf(settings)
    .flatMap(({ parts }) => parts)
    .flatMap(({ part, environment }) => part.install(environment).crds ?? []);
}

/** Accounts, roles and webhook configurations: all that the operator needs besides CRDs, a namespace and a process. */
export function accessObjects(settings: Settings): Manifest[] {
  const ofInstance = (instance: Instance): Manifest[] => [
    ...accountObjects(instance),
    ...instance.parts.flatMap(({ part, environment }) => {
      const installation = part.install(environment);
      return [...partRoles(instance, part.name, installation), ...(installation.objects ?? [])];
    }),
    ...instance.webhookGroups.map((group) => webhookConfiguration(instance, group, settings.core.webhook.url)),
  ];
  return [...offeredRoles(), ...instancesOf(settings).flatMap(ofInstance)];
}
