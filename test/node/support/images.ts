// Images made from this machine's files, since the tests may pull nothing.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { packagePath } from "../../../src/support/package.js";
import { scratchDirectory } from "../../support/index.js";

export const BUSYBOX_IMAGE = "slipway.test/busybox:test";
export const SLIPWAY_IMAGE = "slipway.test/slipway:test";

export function busyboxImage(): string {
  const root = scratchDirectory();
  copyInto(root, execFileSync("sh", ["-c", "command -v busybox"], { encoding: "utf8" }).trim(), "/bin/busybox");
  for (const applet of ["sh", "sleep", "httpd", "mkdir"]) symlinkSync("busybox", join(root, "bin", applet));
  return pack(BUSYBOX_IMAGE, root, { Env: ["PATH=/bin"], Cmd: ["sleep", "86400"] });
}

/** The Dockerfile's last stage, with this machine's Node.js in place of the base image. */
export async function slipwayImage(): Promise<string> {
  const root = scratchDirectory();
  copyInto(root, process.execPath, "/usr/local/bin/node");
  const libraries = execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/\/\S+/g) ?? [];
  for (const library of libraries) copyInto(root, library, library);

  const config = { Env: ["PATH=/usr/local/bin"], User: "", Entrypoint: [] };
  const stage = readFileSync(packagePath("Dockerfile"), "utf8")
    .split(/^FROM .*$/m)
    .at(-1);
  for (const line of stage.split("\n").filter((text) => /^\w/.test(text))) {
    const [instruction, ...words] = line.split(" ");
    if (instruction === "ENV") config.Env.push(...words);
    else if (instruction === "USER") config.User = words[0];
    else if (instruction === "ENTRYPOINT") config.Entrypoint = JSON.parse(words.join(" "));
    else if (instruction !== "COPY") throw new Error(`cannot assemble an image with ${instruction}`);
    else if (words[0] === "--from=kustomize") copyInto(root, await findProgram("kustomize"), words[2]);
    else copyInto(root, packagePath(words[1].replace("/src/", "")), words[2]);
  }
  return pack(SLIPWAY_IMAGE, root, config);
}

function copyInto(root: string, source: string, destination: string): void {
  cpSync(realpathSync(source), join(root, destination), { recursive: true });
}

/** An archive as `docker save` writes it. */
function pack(name: string, root: string, config: object): string {
  const directory = scratchDirectory();
  mkdirSync(join(root, "tmp"));
  execFileSync("tar", ["-C", root, "--owner=0", "--group=0", "--mode=a+rX", "-cf", join(directory, "layer.tar"), "."]);
  const layer = `sha256:${createHash("sha256")
    .update(readFileSync(join(directory, "layer.tar")))
    .digest("hex")}`;
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const files = {
    "config.json": { architecture, os: "linux", config, rootfs: { type: "layers", diff_ids: [layer] } },
    "manifest.json": [{ Config: "config.json", RepoTags: [name], Layers: ["layer.tar"] }],
  };
  for (const [file, content] of Object.entries(files)) writeFileSync(join(directory, file), JSON.stringify(content));
  execFileSync("tar", ["-C", directory, "-cf", join(directory, "image.tar"), "layer.tar", ...Object.keys(files)]);
  return join(directory, "image.tar");
}
