import * as z from "zod";
import { isPrivateChannel } from "../support/http.js";
import { duration, looseBoolean, looseNumber, section } from "../support/schema.js";

const baseUrl = z.string().refine(isPrivateChannel, "is not an https URL").optional();
const positive = (ms: number): boolean => ms > 0;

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
  timeout: duration().refine(positive, "must be above 0").optional(),
  concurrency: looseNumber(z.number().int().min(1)).optional(),
  requestsPerSecond: looseNumber(z.number().positive()).optional(),
  /** The first wait after a failure. It doubles, up to an hour. */
  retryDelay: duration().refine(positive, "must be above 0").prefault("5s"),
});

export type NimSettings = z.output<typeof nimSettings>;
