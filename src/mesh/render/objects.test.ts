import { expect, it } from "vitest";
import { inApplyOrder, toManifest } from "./objects.js";

const object = (type, fields = {}) => {
  const [apiVersion, kind] = type.split(" ");
  return { apiVersion, kind, metadata: { name: "x" }, ...fields };
};

it("puts first what others depend on, and custom kinds last", () => {
  const ordered = [
    "v1 Namespace",
    "v1 Secret",
    "apiextensions.k8s.io/v1 CustomResourceDefinition",
    "v1 Service",
    "apps/v1 Deployment",
    "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration",
    "serving.knative.dev/v1 Service",
  ].map((type) => object(type));
  expect(inApplyOrder(ordered.toReversed())).toEqual(ordered);
});

it.each([
  ["v1 Secret", { data: { a: "YQ==" }, stringData: { b: "b" } }, { data: { a: "YQ==", b: "Yg==" } }],
  ["rbac.authorization.k8s.io/v1 ClusterRole", { aggregationRule: {}, rules: [] }, { aggregationRule: {} }],
  ["v1 Service", { status: {}, metadata: { name: "x", creationTimestamp: null } }, {}],
])("leaves out of a %s what the cluster would rewrite", (type, given, kept) => {
  expect(toManifest(object(type, given))).toEqual(object(type, kept));
});
