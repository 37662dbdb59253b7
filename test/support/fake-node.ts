// A node as the exporter sees it: a sysfs tree, and a stand-in for the kubelet's PodResources socket.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import grpc from "@grpc/grpc-js";
import protobuf from "protobufjs";

const { root } = protobuf.parse(`syntax = "proto3";
  message ListReply { repeated PodEntry pod_resources = 1; }
  message PodEntry { string name = 1; string namespace = 2; repeated ContainerEntry containers = 3; }
  message ContainerEntry { string name = 1; repeated DeviceEntry devices = 2; repeated int64 cpu_ids = 3; repeated MemoryEntry memory = 4; repeated string claims = 5; }
  message AllocatableReply { repeated DeviceEntry devices = 1; repeated int64 cpu_ids = 2; repeated MemoryEntry memory = 3; }
  message DeviceEntry { string resource_name = 1; repeated string device_ids = 2; Affinity topology = 3; }
  message MemoryEntry { string memory_type = 1; uint64 size = 2; Affinity topology = 3; }
  message Affinity { repeated Zone nodes = 1; }
  message Zone { int64 id = 1; }`);

/** Zone 0 is an empty message on the wire. */
export const inZone = (id: number) => ({ nodes: [id === 0 ? {} : { id }] });

/** Each zone has 8 CPUs, of which the kubelet offers 6, 16 GiB and a GPU. */
export async function fakeNode(directory: string, zoneIds: number[]) {
  const write = (id: number, file: string, content: string) => {
    const path = join(directory, "sys", "devices", "system", "node", `node${id}`, file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `${content}\n`);
  };
  for (const [index, id] of zoneIds.entries()) {
    write(id, "cpulist", `${index * 8}-${index * 8 + 7}`);
    write(id, "meminfo", `Node ${id} MemTotal:       16777216 kB\nNode ${id} MemFree:         1024 kB`);
    write(id, "distance", zoneIds.map((other) => (other === id ? 10 : 21)).join(" "));
    write(id, "hugepages/hugepages-2048kB/nr_hugepages", "4");
  }
  const socket = `unix://${join(directory, "kubelet.sock")}`;
  let server: grpc.Server;

  const node = {
    write,
    flags: [`--sysfs=${join(directory, "sys")}`, `--podresources-socket=${socket}`],
    pods: [],
    allocatable: {
      cpuIds: zoneIds.flatMap((_, index) => [2, 3, 4, 5, 6, 7].map((cpu) => index * 8 + cpu)),
      devices: zoneIds.map((id) => ({
        resourceName: "nvidia.com/gpu",
        deviceIds: [`gpu-${id}`],
        topology: inZone(id),
      })),
      memory: zoneIds.flatMap((id) => [
        { memoryType: "memory", size: 15 * 2 ** 30, topology: inZone(id) },
        { memoryType: "hugepages-2Mi", size: 2 ** 22, topology: inZone(id) },
      ]),
    },
    lists: 0,
    /** Answers for the next calls, in place of the real ones: a gRPC error or raw bytes. */
    faults: [],
    async start() {
      server = new grpc.Server();
      const serve = (method: string, type: string, reply: () => object) => {
        const handler = (_call, respond) => {
          const fault = node.faults.shift();
          if (fault?.code) respond(fault);
          else respond(null, fault ?? Buffer.from(root.lookupType(type).encode(reply()).finish()));
        };
        server.register(
          `/v1.PodResourcesLister/${method}`,
          handler,
          (bytes) => bytes,
          (bytes) => bytes,
          "unary",
        );
      };
      serve("GetAllocatableResources", "AllocatableReply", () => node.allocatable);
      serve("List", "ListReply", () => ++node.lists && { podResources: node.pods });
      await new Promise((resolve, reject) =>
        server.bindAsync(socket, grpc.ServerCredentials.createInsecure(), (error) =>
          error ? reject(error) : resolve(null),
        ),
      );
    },
    stop: () => server.forceShutdown(),
  };
  await node.start();
  return node;
}
