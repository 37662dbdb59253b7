import { on } from "node:events";
import type WebSocket from "ws";
import { SlipwayError } from "../support/errors.js";
import { tryParseJson } from "../support/json.js";
import type { KubeClient } from "./client.js";
import { connectionErrorFrom } from "./errors.js";
import { defineKind, objectPath } from "./kind.js";
import type { ObjectRef } from "./objects.js";
import { openChannels } from "./port-forward.js";

export interface ExecStreams {
  /** The command never sees the end of this input, because the protocol has no message for it. */
  readonly input?: AsyncIterable<Uint8Array> | undefined;
  /** Gives the command a terminal, and yields its size at the start and at each change. */
  readonly terminal?: AsyncIterable<{ readonly columns: number; readonly rows: number }> | undefined;
  /** No more is read until a returned promise has settled. */
  onOutput?(bytes: Uint8Array, stream: "stdout" | "stderr"): unknown;
}

interface Status {
  status?: string;
  message?: string;
  details?: { causes?: Array<{ reason?: string; message?: string }> };
}

const PODS = defineKind("v1", "Pod", "pods");
const [STDIN, STDOUT, STDERR, STATUS, RESIZE] = [0, 1, 2, 3, 4];
const KEEP_ALIVE_MS = 20_000;

/** Runs a command in a container, as `kubectl exec` does, and returns its exit code. */
export async function execInPod(
  client: KubeClient,
  pod: ObjectRef & { readonly container: string | undefined },
  command: readonly string[],
  { input, terminal, onOutput }: ExecStreams,
): Promise<number> {
  const query = { container: pod.container, stdin: !!input, stdout: true, stderr: !terminal, tty: !!terminal };
  const target = await client.transport.locate({ path: objectPath(PODS, pod, "exec"), query });
  for (const word of command) target.url.searchParams.append("command", word);
  const socket = await openChannels(client, target);
  const messages = on(socket, "message", { signal: client.signal, close: ["close"], highWaterMark: 64 });
  socket.resume();
  // A load balancer closes a connection that is silent for a minute, as a shell often is.
  const keepAlive = setInterval(() => socket.ping(), KEEP_ALIVE_MS);
  let failure: unknown = new Error("the connection closed before the command had ended");
  const sizes = async function* (): AsyncGenerator<Uint8Array> {
    for await (const { columns, rows } of terminal ?? [])
      yield Buffer.from(JSON.stringify({ Width: columns, Height: rows }));
  };
  Promise.all([input && send(socket, STDIN, input), send(socket, RESIZE, sizes())]).catch((error: unknown) => {
    failure = error;
    socket.terminate();
  });
  try {
    for await (const [message] of messages as AsyncIterable<[Buffer]>) {
      const [channel, payload] = [message[0], message.subarray(1)];
      if (payload.length === 0) continue;
      if (channel === STATUS) return exitCodeIn((tryParseJson(String(payload)) ?? {}) as Status);
      if (channel === STDOUT || channel === STDERR) await onOutput?.(payload, channel === STDOUT ? "stdout" : "stderr");
    }
    throw connectionErrorFrom(client.connection.server, failure);
  } finally {
    clearInterval(keepAlive);
    socket.terminate();
  }
}

/** Stops quietly once the socket has closed, since a command may end without reading all of its input. */
async function send(socket: WebSocket, channel: number, chunks: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const chunk of chunks) {
    if (await new Promise((resolve) => socket.send(Buffer.concat([Buffer.of(channel), chunk]), resolve))) return;
  }
}

function exitCodeIn({ status, message, details }: Status): number {
  if (status === "Success") return 0;
  const code = details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
  if (code) return Number(code);
  throw new SlipwayError(`the command could not be run: ${message ?? "the kubelet gave no reason"}`);
}
