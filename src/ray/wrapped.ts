import { type AppWrapper, AppWrappers, AppWrappersV1beta2, type AppWrapperV1beta2 } from "../api/appwrapper.js";
import type { Kind } from "../kube/kind.js";
import type { KubeObject, Manifest } from "../kube/objects.js";
import { itemsOf as genericItemsOf } from "../placement/items.js";

export type Wrapper = AppWrapper | AppWrapperV1beta2;

export function isV1beta2(wrapper: Wrapper): wrapper is AppWrapperV1beta2 {
  return "components" in wrapper.spec;
}

export function kindOfWrapper({ apiVersion }: { apiVersion?: string }): Kind<Wrapper> {
  return apiVersion === AppWrappersV1beta2.apiVersion ? AppWrappersV1beta2 : AppWrappers;
}

function itemsOf(wrapper: Wrapper): Array<Manifest | undefined> {
  return isV1beta2(wrapper)
    ? wrapper.spec.components.map(({ template }) => template)
    : genericItemsOf(wrapper).map(({ generictemplate }) => generictemplate);
}

/** The objects of one kind that a wrapper of either generation holds, whatever their version. */
export function wrappedObjects<T extends KubeObject>(wrapper: Wrapper, kind: Kind<T>): T[] {
  const { namespace } = wrapper.metadata;
  return itemsOf(wrapper).flatMap((template) =>
    template?.kind === kind.kind && template.apiVersion?.startsWith(`${kind.group}/`) && template.metadata?.name
      ? ({ ...template, metadata: { ...template.metadata, namespace } } as KubeObject as T)
      : [],
  );
}

/** What else the wrapper holds, such as `Job train`. The Routes and CA that the 2023 SDK gives a cluster are its own. */
export function companionsOf(wrapper: Wrapper, kind: Kind, name: string): string[] {
  const own = [`${kind.kind} ${name}`, ...(kind.kind === "RayCluster" ? [`Secret ca-secret-${name}`] : [])];
  const leadsToIt = (item: Manifest): boolean =>
    ["Route", "Ingress"].includes(item.kind) && JSON.stringify(item).includes(`"name":"${name}-head-svc"`);
  return itemsOf(wrapper)
    .flatMap((item) => (item && !leadsToIt(item) ? `${item.kind} ${item.metadata?.name}` : []))
    .filter((title) => !own.includes(title));
}
