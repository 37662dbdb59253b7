import { tmpdir } from "node:os";
import * as z from "zod";
import { looseNumber, looseString, positiveDuration, privateUrl, section } from "../support/schema.js";

const time = (fallback: string): z.ZodType<number> => positiveDuration().prefault(fallback);
const amount = (fallback: number): z.ZodType<number> => looseNumber(z.number().int().min(1)).default(fallback);

export const meshSettings = section({
  /** A path, or a name to look for on PATH. */
  kustomize: z.string().min(1).default("kustomize"),
  /** Writable. Repositories are unpacked below it. */
  workDirectory: z.string().min(1).default(tmpdir),
  /** `file:` repositories must lie below it. Without it they are refused. */
  localRoot: z.string().min(1).optional(),
  caFile: z.string().optional(),
  oauthDiscoveryUrl: privateUrl().optional(),
  /**
   * The value of each `${NAME}` in a parameter. Nothing else is substituted, in particular not the operator's
   * environment.
   */
  variables: z
    .record(
      z.string().regex(/^[A-Za-z_]\w*$/, "is not the name of a variable"),
      looseString(z.string().regex(/^[^\r\n]*$/, "must be one line")),
    )
    .default({}),
  /** How long a wait for the mesh is `Pending`, before it is `Degraded`. */
  readyTimeout: time("5m"),
  /** The first wait after a failed fetch or render. It doubles, up to 10 minutes. */
  retryDelay: time("5s"),
  limits: section({
    downloadMiB: amount(100),
    unpackedMiB: amount(500),
    files: amount(50_000),
    fetchTimeout: time("2m"),
    renderTimeout: time("1m"),
  }),
});

export type MeshSettings = z.output<typeof meshSettings>;
export type Limits = MeshSettings["limits"];
