import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { Header } from "tar";
import { afterAll, beforeAll } from "vitest";
import { toYaml } from "../../../src/support/documents.js";
import { listen, shutDown } from "../../../src/support/server.js";
import { scratchDirectory, uniqueName } from "../../support/index.js";

/** By path: text, one YAML document, or a list of them. */
export type Files = Record<string, string | object>;

const textOf = (content) => (typeof content === "string" ? content : toYaml(...[content].flat()));

export function directoryOf(files: Files): string {
  const root = scratchDirectory();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), textOf(content));
  }
  return root;
}

/** Built by hand, because tar's own packer mends the entries that tests need broken. */
export function tarOf(entries: Array<{ path: string; text?: string; type?: string; linkpath?: string }>): Buffer {
  const blocks = entries.flatMap(({ text = "", type = "File", ...entry }) => {
    const body = Buffer.from(text);
    const header = new Header({ ...entry, type: type as "File", mode: 0o644, size: body.length });
    header.encode();
    return [header.block, body, Buffer.alloc(-body.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

export function tarballOf(files: Files): Buffer {
  return tarOf(Object.entries(files).map(([path, content]) => ({ path: `top/${path}`, text: textOf(content) })));
}

/** An application whose base holds these objects. */
export function application(path: string, objects: object[], kustomization = {}): Files {
  return {
    [`${path}/base/kustomization.yaml`]: { resources: ["objects.yaml"], ...kustomization },
    [`${path}/base/objects.yaml`]: objects,
  };
}

export const configMap = (name: string, data = {}, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data,
});

/** A KfDef's spec. Each application is a path, or a path with overlays and parameters. */
export function specOf(uri: string, applications: Array<string | object>, plugin?: object) {
  return {
    repos: [{ name: "manifests", uri }],
    applications: applications.map((given) => {
      const { path, overlays, parameters = {} } = (typeof given === "string" ? { path: given } : given) as never;
      const pairs = Object.entries<string>(parameters).map(([name, value]) => ({ name, value }));
      return { name: path, kustomizeConfig: { repoRef: { name: "manifests", path }, overlays, parameters: pairs } };
    }),
    plugins: plugin && [{ kind: "KfOssmPlugin", spec: plugin }],
  };
}

export interface ServedRepo {
  readonly uri: string;
  /** A tarball, a status, a URL to redirect to, or undefined to never answer. */
  reply: Buffer | number | string | undefined;
  requests: number;
}

/** Serves repositories on loopback for one suite. */
export function useRepoServer(): (reply: ServedRepo["reply"]) => ServedRepo {
  const repos = new Map<string, ServedRepo>();
  const server = createServer((request, response) => {
    const repo = repos.get(request.url);
    if (!repo) return response.writeHead(404).end();
    repo.requests++;
    if (typeof repo.reply === "number") response.writeHead(repo.reply).end();
    else if (typeof repo.reply === "string") response.writeHead(302, { location: repo.reply }).end();
    else if (repo.reply) response.end(repo.reply);
  });
  let port: number;
  beforeAll(async () => {
    port = await listen(server, { host: "127.0.0.1", port: 0 }, "repositories");
  });
  afterAll(() => shutDown(server));
  return (reply) => {
    const path = `/${uniqueName("repo")}`;
    repos.set(path, { uri: `http://127.0.0.1:${port}${path}`, reply, requests: 0 });
    return repos.get(path);
  };
}
