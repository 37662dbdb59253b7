// Detects clashes of host names. Pure. `train` in namespace `ml-dev` and `train-ml` in `dev` get the same host, which
// stays with whoever had it first.
import type { KubeObject } from "../../kube/objects.js";
import type { Exposure } from "./exposure.js";

/** Routes, Ingresses and HTTPRoutes, planned or stored. */
export type ExposingObjects = { readonly [Key in "routes" | "ingresses" | "httpRoutes"]: Readonly<Exposure[Key]> };

interface HostClaim {
  /** A host and a path. For a Route, the part of its host that comes before the router's domain. */
  readonly address: string;
  readonly by: KubeObject;
}

function claimsOf({ routes, ingresses, httpRoutes }: ExposingObjects): HostClaim[] {
  return [
    ...routes.map((by) => ({ by, address: `${by.metadata.name.replaceAll(".", "-")}-${by.metadata.namespace}` })),
    ...ingresses.flatMap((by) =>
      (by.spec.rules ?? []).map(({ host, http }) => ({ by, address: `${host}${http?.paths[0]?.path ?? "/"}` })),
    ),
    ...httpRoutes.map((by) => {
      const { hostnames, rules } = by.spec;
      return { by, address: `${hostnames?.[0]}${rules?.[0]?.matches?.[0]?.path?.value ?? "/"}` };
    }),
  ];
}

/** The first address in `planned` that another namespace held first, among all that are `stored`. */
export function takenAddress(planned: ExposingObjects, stored: ExposingObjects): string | undefined {
  const all = claimsOf(stored);
  const age = ({ by: { metadata } }: HostClaim): string => `${metadata.creationTimestamp} ${metadata.namespace}`;
  return claimsOf(planned).find(({ address, by }) => {
    const [first] = all.filter((claim) => claim.address === address).sort((a, b) => (age(a) < age(b) ? -1 : 1));
    return first !== undefined && first.by.metadata.namespace !== by.metadata.namespace;
  })?.address;
}
