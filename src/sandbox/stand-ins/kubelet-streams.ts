// A kubelet's two ways into a container: its log, and a command. Here both are the host's.
import { spawn } from "node:child_process";
import { mkdir, readFile } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import type { WebSocket } from "ws";
import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import { keyOf, type Stored } from "../../kube/objects.js";
import { pause } from "../../support/async.js";
import type { ControlPlane } from "../control-plane/control-plane.js";
import type { PodRuntime } from "./kubelets.js";
import { podLogFile } from "./kuberay/container.js";

const [STDIN, STDOUT, STDERR, STATUS] = [0, 1, 2, 3];
const POLL_MS = 200;

/** The log file has no times, so each line counts as a millisecond later than the one before. */
export async function serveLog(
  plane: ControlPlane,
  pod: Stored<Pod>,
  query: URLSearchParams,
  response: ServerResponse,
  runtimes: readonly PodRuntime[],
): Promise<void> {
  if (pod.status?.phase === "Pending") return void response.writeHead(400).end("the container is waiting to start");
  const start = Date.parse(pod.metadata.creationTimestamp);
  const since = Date.parse(query.get("sinceTime") ?? "") || 0;
  const stamp = (line: string, index: number): string =>
    query.get("timestamps") === "true"
      ? `${new Date(start + index).toISOString().replace("Z", "000000Z")} ${line}`
      : line;
  response.writeHead(200).flushHeaders();
  for (let sent: number | undefined, isLast = false; !isLast && !response.destroyed; ) {
    const current = await plane.admin.find(Pods, pod);
    isLast = query.get("follow") !== "true" || !current || hasEnded(current);
    const [played] = runtimes.flatMap((runtime) => runtime.logOf?.(keyOf(pod)) ?? []);
    const content = played ?? (await readFile(podLogFile(plane.directory, pod.metadata), "utf8").catch(() => ""));
    const lines = content.split(/(?<=\n)/).filter((line) => line.endsWith("\n") || (isLast && line));
    sent ??= Math.max(0, since - start, lines.length - Number(query.get("tailLines") ?? lines.length));
    response.write(lines.map(stamp).slice(sent).join(""));
    sent = Math.max(sent, lines.length);
    if (!isLast) await pause(POLL_MS);
  }
  response.end();
}

/** The command starts in a directory of the pod's own. It gets no terminal. */
export async function serveExec(
  plane: ControlPlane,
  pod: Stored<Pod>,
  query: URLSearchParams,
  socket: WebSocket,
): Promise<void> {
  const send = (channel: number, bytes: Buffer): void => socket.send(Buffer.concat([Buffer.of(channel), bytes]));
  const end = (status: object): void => {
    send(STATUS, Buffer.from(JSON.stringify(status)));
    socket.close();
  };
  if (pod.status?.phase !== "Running") return end({ status: "Failure", message: "the container is not running" });
  const cwd = join(plane.directory, "logs", "homes", pod.metadata.uid);
  await mkdir(cwd, { recursive: true });
  const [command = "", ...args] = query.getAll("command");
  const child = spawn(command, args, { cwd, env: { PATH: process.env.PATH, HOME: cwd, HOSTNAME: pod.metadata.name } });
  child.stdin.on("error", () => undefined);
  if (query.get("input") !== "1") child.stdin.end();
  socket.on("message", (message: Buffer) => message[0] === STDIN && child.stdin.write(message.subarray(1)));
  socket.on("close", () => {
    child.stdin.end();
    child.kill("SIGHUP");
  });
  child.stdout.on("data", (chunk) => send(STDOUT, chunk));
  child.stderr.on("data", (chunk) => send(STDERR, chunk));
  child.once("error", ({ message }) => end({ status: "Failure", message }));
  child.once("close", (code) => {
    const details = { causes: [{ reason: "ExitCode", message: String(code ?? 137) }] };
    end(code === 0 ? { status: "Success" } : { status: "Failure", reason: "NonZeroExitCode", details });
  });
}
