import * as z from "zod";
import { RAY_PORTS } from "../api/ray.js";
import { isDnsSubdomain } from "../kube/names.js";
import { looseNumber, looseString } from "../support/schema.js";
import type { RayIngressOptions } from "./client/types.js";

const dnsName = z.string().refine(isDnsSubdomain, "must be lower-case letters, digits, - and .");

/** The schema is checked by the SDK for a quick answer, and again by the operator, which trusts no annotation. */
export const ingressList: z.ZodType<RayIngressOptions[]> = z
  .array(
    z.strictObject({
      ingressName: dnsName,
      port: looseNumber().refine(
        (port) => port === RAY_PORTS.dashboard || port === RAY_PORTS.client,
        `must be ${RAY_PORTS.dashboard} (the dashboard) or ${RAY_PORTS.client} (the Ray client)`,
      ),
      host: dnsName.optional(),
      // Paths are restricted, because ingress controllers paste them into their own configuration.
      path: z
        .string()
        .regex(/^\/[\w./-]*$/, "must start with / and hold only letters, digits and ._-/")
        .optional(),
      pathType: z.enum(["Prefix", "Exact", "ImplementationSpecific"]).optional(),
      annotations: z.record(z.string(), looseString()).optional(),
      ingressClassName: dnsName.optional(),
    }),
  )
  .max(8)
  .refine((list) => new Set(list.map(({ ingressName }) => ingressName)).size === list.length, "repeats an ingressName");
