import type { Route } from "../../../api/route.js";
import type { KubeClient } from "../../../kube/client.js";
import { defineKind } from "../../../kube/kind.js";
import { isDnsLabel } from "../../../kube/names.js";
import type { KubeObject } from "../../../kube/objects.js";
import { MAX_TIMER_MS } from "../../../support/async.js";
import type { Rule } from "./proxy.js";

export interface Admission<R extends Route> {
  readonly route: R;
  readonly host: string;
  readonly refusal?: { readonly reason: string; readonly message: string };
}

/** Gives each Route a host and a verdict. The oldest claim to a host wins it for its namespace. */
export function admit<R extends Route>(routes: readonly R[], domain: string): Admission<R>[] {
  // Creation times are whole seconds, so within one a Route that is admitted already goes first.
  const age = ({ metadata, status }: R): string =>
    `${metadata.creationTimestamp} ${status?.ingress?.[0]?.conditions?.[0]?.status === "True" ? 0 : 1}`;
  const admitted: Admission<R>[] = [];
  return routes
    .toSorted((a, b) => age(a).localeCompare(age(b)))
    .map((route) => {
      const { name, namespace } = route.metadata;
      const host = route.spec.host || `${name.replaceAll(".", "-")}-${namespace}.${domain}`;
      if (!host.split(".").every(isDnsLabel)) {
        const message = "host name validation errors: each label must be a DNS label of no more than 63 characters";
        return { route, host, refusal: { reason: "InvalidHost", message } };
      }
      const clashes = ({ metadata, spec }: R): boolean =>
        metadata.namespace !== namespace || spec.path === route.spec.path;
      if (admitted.some((other) => other.host === host && clashes(other.route))) {
        return { route, host, refusal: { reason: "HostAlreadyClaimed", message: `an older route holds ${host}` } };
      }
      admitted.push({ route, host });
      return { route, host };
    });
}

export function routeRule({ route: { spec, metadata }, host }: Admission<Route>): Rule {
  const { termination, insecureEdgeTerminationPolicy: insecure } = spec.tls ?? {};
  const timeout = haproxyTime(metadata.annotations?.["haproxy.router.openshift.io/timeout"]);
  const tunnel = haproxyTime(metadata.annotations?.["haproxy.router.openshift.io/timeout-tunnel"]);
  return {
    host,
    timeoutMs: {
      request: timeout ?? 30_000,
      tunnel: tunnel ?? (termination === "passthrough" ? timeout : undefined) ?? 3_600_000,
    },
    path: spec.path ?? "/",
    backend: { namespace: metadata.namespace ?? "", service: spec.to.name, targetPort: spec.port?.targetPort },
    https:
      termination === "edge" || termination === "passthrough" || termination === "reencrypt" ? termination : "refuse",
    http: !termination || insecure === "Allow" ? "allow" : insecure === "Redirect" ? "redirect" : "refuse",
  };
}

const UNIT_MS: Record<string, number> = { us: 0.001, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** One whole number, in milliseconds unless it has a unit. The router ignores anything else, such as `1m30s`. */
function haproxyTime(text = ""): number | undefined {
  const [, amount, unit = "ms"] = /^([1-9]\d*)(us|ms|s|m|h|d)?$/.exec(text) ?? [];
  return amount ? Math.min(MAX_TIMER_MS, Math.ceil(Number(amount) * (UNIT_MS[unit] ?? 1))) : undefined;
}

const policyKind = (kind: string, plural: string): ReturnType<typeof defineKind<KubeObject & { spec: object }>> =>
  defineKind("admissionregistration.k8s.io/v1", kind, plural, "Cluster");

/** OpenShift's API server lets only those with `create` on `routes/custom-host` choose a host. */
export async function guardCustomHosts(admin: KubeClient): Promise<void> {
  const metadata = { name: "sandbox-route-custom-host" };
  const rule = { apiGroups: ["route.openshift.io"], apiVersions: ["*"], resources: ["routes"], operations: ["CREATE"] };
  const expression =
    "!has(object.spec.host) || object.spec.host == '' || authorizer.group('route.openshift.io').resource('routes')" +
    ".subresource('custom-host').namespace(request.namespace).check('create').allowed()";
  const message = "spec.host: you do not have permission to set the host field of the route";
  await admin.create(policyKind("ValidatingAdmissionPolicy", "validatingadmissionpolicies"), {
    metadata,
    spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression, message }] },
  });
  await admin.create(policyKind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"), {
    metadata,
    spec: { policyName: metadata.name, validationActions: ["Deny"] },
  });
}
