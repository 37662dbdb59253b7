// The kubelet's PodResources API.
import grpc from "@grpc/grpc-js";
import protobuf from "protobufjs/light.js";
import { onAbort, pause } from "../../support/async.js";
import { backoffDelay } from "../../support/backoff.js";
import { SlipwayError } from "../../support/errors.js";
import { MiB } from "../../support/streams.js";

interface WithTopology {
  /** Absent, empty or -1 means no affinity. */
  readonly topology?: { readonly nodes: ReadonlyArray<{ readonly id: number }> } | null;
}

/** What a container holds, or what the node has to give. */
export interface Holdings {
  readonly cpuIds: readonly number[];
  readonly devices: ReadonlyArray<
    WithTopology & { readonly resourceName: string; readonly deviceIds: readonly string[] }
  >;
  readonly memory: ReadonlyArray<WithTopology & { readonly memoryType: string; readonly size: number }>;
}

export interface PodHoldings {
  readonly name: string;
  readonly namespace: string;
  readonly containers: readonly Holdings[];
}

export function zoneIdsOf({ topology }: WithTopology): number[] {
  return [...new Set(topology?.nodes.map(({ id }) => id))].filter((id) => id >= 0);
}

const one = (id: number, type: string): protobuf.IField => ({ id, type });
const many = (id: number, type: string): protobuf.IField => ({ id, type, rule: "repeated" });

const MESSAGES = protobuf.Root.fromJSON({
  nested: {
    List: { fields: { pods: many(1, "Pod") } },
    Pod: { fields: { name: one(1, "string"), namespace: one(2, "string"), containers: many(3, "Container") } },
    Container: { fields: { devices: many(2, "Devices"), cpuIds: many(3, "int64"), memory: many(4, "Memory") } },
    GetAllocatableResources: {
      fields: { devices: many(1, "Devices"), cpuIds: many(2, "int64"), memory: many(3, "Memory") },
    },
    Devices: { fields: { resourceName: one(1, "string"), deviceIds: many(2, "string"), topology: one(3, "Topology") } },
    Memory: { fields: { memoryType: one(1, "string"), size: one(2, "uint64"), topology: one(3, "Topology") } },
    Topology: { fields: { nodes: many(1, "Node") } },
    Node: { fields: { id: one(1, "int64") } },
  },
});

const DEADLINE_MS = 10_000;
const MAX_REPLY_BYTES = 16 * MiB;
const RATE_LIMIT_RETRIES = 4;

/**
 * Connects anew each time, since a device plugin can register at any moment and a restarted kubelet has a new socket.
 */
export async function askKubelet(
  socket: string,
  signal: AbortSignal,
): Promise<{ allocatable: Holdings; pods: PodHoldings[] }> {
  const options = {
    "grpc.max_receive_message_length": MAX_REPLY_BYTES,
    "grpc.enable_channelz": 0,
    "grpc.use_local_subchannel_pool": 1,
  };
  const client = new grpc.Client(
    socket.startsWith("unix:") ? socket : `unix:${socket}`,
    grpc.credentials.createInsecure(),
    options,
  );
  try {
    const allocatable = await call<Holdings>(client, "GetAllocatableResources", signal);
    return { allocatable, ...(await call<{ pods: PodHoldings[] }>(client, "List", signal)) };
  } finally {
    client.close();
  }
}

async function call<T>(client: grpc.Client, method: string, signal: AbortSignal): Promise<T> {
  const type = MESSAGES.lookupType(method);
  // Protobuf omits a zero, so NUMA node 0 arrives as an empty message unless defaults are filled in.
  const decode = (bytes: Buffer): T => type.toObject(type.decode(bytes), { longs: Number, defaults: true }) as T;
  for (let attempt = 1; ; attempt++) {
    let unsubscribe = (): void => undefined;
    const [error, reply] = await new Promise<[grpc.ServiceError | null, T | undefined]>((resolve) => {
      const deadline = Date.now() + DEADLINE_MS;
      const path = `/v1.PodResourcesLister/${method}`;
      const request = client.makeUnaryRequest(
        path,
        () => Buffer.alloc(0),
        decode,
        {},
        { deadline },
        (failure, value) => resolve([failure, value]),
      );
      unsubscribe = onAbort(signal, () => request.cancel());
    });
    unsubscribe();
    if (reply) return reply;
    if (error?.code !== grpc.status.RESOURCE_EXHAUSTED || attempt > RATE_LIMIT_RETRIES) {
      throw new SlipwayError(`the kubelet's ${method} call failed: ${error?.details}`);
    }
    await pause(backoffDelay({ firstMs: 100, maxMs: 1000 }, attempt), signal);
  }
}
