import { type AppWrapper, AppWrappers, AppWrappersV1beta2, type AppWrapperV1beta2 } from "../api/appwrapper.js";
import type { Kind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export type Wrapper = AppWrapper | AppWrapperV1beta2;

export function isV1beta2(wrapper: Wrapper): wrapper is AppWrapperV1beta2 {
  return "components" in wrapper.spec;
}

export function kindOfWrapper({ apiVersion }: { apiVersion?: string }): Kind<Wrapper> {
  return apiVersion === AppWrappersV1beta2.apiVersion ? AppWrappersV1beta2 : AppWrappers;
}

/** The objects of one kind that a wrapper of either generation holds, whatever their version. */
export function wrappedObjects<T extends KubeObject>(wrapper: Wrapper, kind: Kind<T>): T[] {
  const templates = isV1beta2(wrapper)
    ? wrapper.spec.components.map(({ template }) => template)
    : (wrapper.spec.resources.GenericItems ?? []).map(({ generictemplate }) => generictemplate);
  const { namespace } = wrapper.metadata;
  return templates.flatMap((template) =>
    template?.kind === kind.kind && template.apiVersion?.startsWith(`${kind.group}/`) && template.metadata?.name
      ? ({ ...template, metadata: { ...template.metadata, namespace } } as KubeObject as T)
      : [],
  );
}
