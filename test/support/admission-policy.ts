import { defineKind } from "../../src/kube/kind.js";
import type { TestSandbox } from "./index.js";

const [Policies, Bindings] = [
  ["ValidatingAdmissionPolicy", "validatingadmissionpolicies"],
  ["ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"],
].map(([kind, plural]) => defineKind("admissionregistration.k8s.io/v1", kind, plural, "Cluster"));

/**
 * Has the API server forbid the writes that match `rule` and fail `expression`, until the test ends or the returned
 * function is called. It takes a moment to come into force.
 */
export async function forbid({ admin }: TestSandbox, context, { name, rule, expression, message }) {
  const metadata = { name };
  await admin.create(Policies, {
    metadata,
    spec: {
      matchConstraints: { resourceRules: [{ apiVersions: ["*"], ...rule }] },
      validations: [{ expression, reason: "Forbidden", message }],
    },
  });
  await admin.create(Bindings, { metadata, spec: { policyName: name, validationActions: ["Deny"] } });
  const allow = async () => {
    for (const kind of [Bindings, Policies]) await admin.delete(kind, metadata);
  };
  context.onTestFinished(allow);
  return allow;
}
