import * as z from "zod";
import { looseBoolean, looseNumber, positiveDuration, section } from "../support/schema.js";
import { ALWAYS_REFUSED, DEFAULT_ALLOWED_KINDS, isAlwaysRefused, parseResource } from "./allow-list.js";

const allowedKind = z
  .string()
  .regex(/^[a-z0-9]+(\.[a-z0-9-]+)*$/, "is not a resource name such as jobs.batch or services")
  .refine((name) => !isAlwaysRefused(parseResource(name).group), "can never be wrapped")
  .meta({ not: { pattern: `^[^.]+\\.(${ALWAYS_REFUSED.join("|")})$` } });

const interval = positiveDuration(100);

export const queueSettings = section({
  allowedKinds: z.array(allowedKind).default([...DEFAULT_ALLOWED_KINDS]),
  backoffTime: interval.prefault("20s"),
  reservationTimeout: interval.prefault("30m"),
  priorityCaps: z.record(z.string(), looseNumber(z.number().int())).default({}),
  dynamicPriority: looseBoolean().default(false),
  externalAutoscaler: looseBoolean().default(false),
  autoscalerTimeout: interval.prefault("15m"),
  /** Namespaces in which a Deployment with a predecessor's name is believed without a check of its rights. */
  predecessorNamespaces: z.array(z.string()).default([]),
});

export type QueueSettings = z.output<typeof queueSettings>;
