import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "tar";
import { describe, expect, it, onTestFinished } from "vitest";
import { listen, shutDown } from "../../support/server.js";
import { locate } from "./find.js";

const tool = (version) => `#!/bin/sh\necho "tool v${version}"\n`;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

function machine(downloads?) {
  const root = mkdtempSync(join(tmpdir(), "slipway-programs-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const env = { PATH: `${root}/first:${root}/second`, SLIPWAY_CACHE_DIR: `${root}/cache` };
  const program = { package: { name: "tool", version: "1.10.0", usable: ["1.9", "1.11"], downloads } };
  return {
    root,
    find: (more = {}) => locate("tool", program, { env: { ...env, ...more } }),
    cached: () => readdirSync(`${root}/cache/programs`),
    put(directory, content, name = "tool") {
      mkdirSync(join(root, directory), { recursive: true });
      writeFileSync(join(root, directory, name), content, { mode: 0o755 });
      return join(root, directory, name);
    },
  };
}

async function release(files) {
  const server = createServer(({ url }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url]));
  onTestFinished(() => shutDown(server));
  return `http://127.0.0.1:${await listen(server, { host: "127.0.0.1", port: 0 }, "a release")}`;
}

describe("finding a program", () => {
  it("prefers the named directory, then the cache, then a usable version on PATH", async () => {
    const { root, put, find } = machine();
    put("first", tool("1.2.0"));
    const usable = put("second", tool("1.10.3"));
    expect(await find()).toBe(usable);
    const cached = put("cache/programs/tool-1.10.0/bin", tool("1.10.0"));
    expect(await find()).toBe(cached);
    const named = put("named", tool("0.1.0"));
    expect(await find({ SLIPWAY_PROGRAMS_DIR: `${root}/named` })).toBe(named);
    await expect(find({ SLIPWAY_PROGRAMS_DIR: `${root}/typo` })).rejects.toThrow("is not a directory");
  });

  it("says why each source failed, and keeps nothing of a failed install", async () => {
    const { put, find, cached } = machine();
    put("first", tool("1.2.0"));
    put("first", "#!/bin/sh\necho no such package; exit 1\n", "micromamba");
    await expect(find()).rejects.toThrow(/version 1\.2, outside 1\.9 to 1\.11.*no such package/);
    expect(cached()).toEqual([]);
  });
});

describe("a project's own release", () => {
  const plain = (base) => () => [{ program: "tool", url: `${base}/tool`, checksumUrl: `${base}/sum` }];

  it("is kept once when several install it at once", async () => {
    const { find, cached } = machine(plain(await release({ "/tool": "binary", "/sum": sha256("binary") })));
    const paths = await Promise.all([find(), find(), find()]);
    expect(paths.map((path) => readFileSync(path, "utf8"))).toEqual(["binary", "binary", "binary"]);
    expect(cached()).toEqual(["tool-1.10.0", expect.stringMatching(/^tool-1\.10\.0\./)]);
  });

  it("is refused when its checksum differs", async () => {
    const { find, cached } = machine(plain(await release({ "/tool": "damaged", "/sum": sha256("binary") })));
    await expect(find()).rejects.toThrow("does not match its published checksum");
    expect(cached()).toEqual([]);
  });

  it("is taken out of an archive that a list of checksums names", async () => {
    const source = machine();
    source.put("v1", "packed");
    const archive = await create({ gzip: true, cwd: source.root }, ["v1"]).concat();
    const base = await release({ "/a.tgz": archive, "/sums": `00  other.tgz\n${sha256(archive)}  a.tgz\n` });
    const download = { program: "tool", url: `${base}/a.tgz`, checksumUrl: `${base}/sums`, member: "v1/tool" };
    expect(readFileSync(await machine(() => [download]).find(), "utf8")).toBe("packed");
  });
});
