import * as z from "zod";
import { looseBoolean, looseNumber, positiveDuration, privateUrl, section } from "../support/schema.js";

const baseUrl = privateUrl().optional();

export const nimSettings = section({
  /** `removed` takes every Account's outputs away. Open Data Hub passes it as NIM_STATE. */
  state: z
    .enum(["managed", "removed"])
    .prefault(() => (process.env.NIM_STATE?.toLowerCase() === "removed" ? "removed" : "managed")),
  airGapped: looseBoolean().default(false),
  apiUrl: baseUrl,
  registryUrl: baseUrl,
  authUrl: baseUrl,
  caFile: z.string().optional(),
  timeout: positiveDuration().optional(),
  concurrency: looseNumber(z.number().int().min(1)).optional(),
  requestsPerSecond: looseNumber(z.number().positive()).optional(),
  /** The first wait after a failure. It doubles, up to an hour. */
  retryDelay: positiveDuration().prefault("5s"),
});

export type NimSettings = z.output<typeof nimSettings>;
