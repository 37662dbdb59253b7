// What differs between the Machine API's providers: their specs, and how they say that they have no machine.
import { type JsonObject, valueAt } from "../../support/json.js";
import { REGION } from "./cluster-config.js";

export interface InstanceSize {
  readonly cpu: number;
  readonly memoryMb: number;
  readonly gpus: number;
  /** Default `amd64`. */
  readonly arch?: string;
}

/** One kind of machine in one place. `zone` is in the provider's own form: `us-east-1a`, `1`, `us-central1-a`. */
export interface Instance {
  readonly type: string;
  readonly zone: string;
  readonly spot: boolean;
  readonly diskGiB: number;
}

/** What a provider spec asks for. `zone` is the value of the Node's label. */
export interface Launch extends Instance {
  readonly region: string;
  /** Where the spec states the size itself, in place of or on top of the type's. */
  readonly size?: Partial<InstanceSize> | undefined;
}

export interface Provider {
  readonly kind: string;
  readonly defaultZone: string;
  /** The type of the condition in `status.providerStatus`. */
  readonly condition: string;
  /** Its words for a refusal that is final, and for one that it retries. */
  readonly refusals: Readonly<Record<"failed" | "provisioning", string>>;
  write(instance: Instance, size: InstanceSize): JsonObject;
  read(spec: JsonObject): Launch;
  providerID(launch: Launch, id: string): string;
}

const text = (spec: JsonObject, ...path: string[]): string => String(valueAt(spec, path) ?? "");
const entries = (list: unknown): JsonObject[] => (Array.isArray(list) ? list : []);
const diskSize = (value: unknown): number => Number(value) || 120;

const aws: Provider = {
  kind: "AWSMachineProviderConfig",
  defaultZone: `${REGION}a`,
  condition: "MachineCreation",
  refusals: {
    failed: "error launching instance: You have requested more vCPU capacity than your current vCPU limit allows",
    provisioning: "InsufficientInstanceCapacity: We currently do not have sufficient capacity in this zone",
  },
  write: ({ type, zone, spot, diskGiB }) => ({
    instanceType: type,
    ami: { id: "ami-00000000000000000" },
    placement: { region: REGION, availabilityZone: zone },
    blockDevices: [{ ebs: { volumeSize: diskGiB, volumeType: "gp3" } }],
    spotMarketOptions: spot ? {} : undefined,
  }),
  read: (spec) => ({
    type: text(spec, "instanceType"),
    region: text(spec, "placement", "region") || REGION,
    zone: text(spec, "placement", "availabilityZone") || aws.defaultZone,
    spot: Boolean(spec.spotMarketOptions) || spec.marketType === "Spot",
    diskGiB: diskSize(
      valueAt(
        entries(spec.blockDevices).find(({ deviceName }) => !deviceName),
        ["ebs", "volumeSize"],
      ),
    ),
  }),
  providerID: ({ zone }, id) => `aws:///${zone}/i-${id}`,
};

const azure: Provider = {
  kind: "AzureMachineProviderSpec",
  defaultZone: "1",
  condition: "MachineCreated",
  refusals: {
    failed:
      'failed to create vm: Code="SkuNotAvailable" Message="The requested size is not available in this location"',
    provisioning: 'failed to create vm: StatusCode=503 Code="ServiceUnavailable"',
  },
  write: ({ type, zone, spot, diskGiB }) => ({
    vmSize: type,
    location: "EastUS",
    zone,
    osDisk: { osType: "Linux", diskSizeGB: diskGiB },
    spotVMOptions: spot ? {} : undefined,
  }),
  read(spec): Launch {
    const region = text(spec, "location").toLowerCase();
    return {
      type: text(spec, "vmSize"),
      region,
      // Without a zone, the label holds the fault domain.
      zone: spec.zone ? `${region}-${spec.zone}` : "0",
      spot: Boolean(spec.spotVMOptions),
      diskGiB: diskSize(valueAt(spec, ["osDisk", "diskSizeGB"])),
    };
  },
  providerID: (_launch, id) => `azure:///subscriptions/sandbox/providers/Microsoft.Compute/virtualMachines/${id}`,
};

const gcp: Provider = {
  kind: "GCPMachineProviderSpec",
  defaultZone: "us-central1-a",
  condition: "MachineCreated",
  refusals: {
    failed: "Quota exceeded. Metric: NVIDIA_T4_GPUS. Usage: 0. Limit: 0.",
    provisioning: "failed to create instance via compute service: googleapi: Error 503: Service unavailable",
  },
  write: ({ type, zone, spot, diskGiB }, { gpus }) => ({
    machineType: type,
    region: zone.replace(/-[a-z]$/, ""),
    zone,
    disks: [{ boot: true, autoDelete: true, sizeGb: diskGiB }],
    // N1 types have no GPUs of their own.
    gpus: gpus > 0 && type.startsWith("n1-") ? [{ type: "nvidia-tesla-t4", count: gpus }] : undefined,
    provisioningModel: spot ? "Spot" : undefined,
  }),
  read(spec): Launch {
    const [attached] = entries(spec.gpus);
    return {
      type: text(spec, "machineType"),
      region: text(spec, "region"),
      zone: text(spec, "zone"),
      spot: spec.preemptible === true || spec.provisioningModel === "Spot",
      diskGiB: diskSize(entries(spec.disks).find(({ boot }) => boot)?.sizeGb),
      size: attached && { gpus: Number(attached.count) },
    };
  },
  providerID: ({ zone }, id) => `gce://sandbox/${zone}/${id}`,
};

const vsphere: Provider = {
  kind: "VSphereMachineProviderSpec",
  defaultZone: "zone-a",
  condition: "MachineCreation",
  refusals: {
    failed: "template not found, specify valid value",
    provisioning: "The host does not have sufficient memory resources to satisfy the reservation.",
  },
  write: ({ diskGiB }, { cpu, memoryMb }) => ({
    template: "sandbox-rhcos",
    numCPUs: cpu,
    memoryMiB: memoryMb,
    diskGiB,
    workspace: { server: "vcenter.sandbox.localhost", datacenter: "sandbox" },
  }),
  read(spec): Launch {
    const size = { cpu: Number(spec.numCPUs), memoryMb: Number(spec.memoryMiB) };
    const type = `vsphere-vm.cpu-${size.cpu}.mem-${Math.floor(size.memoryMb / 1024)}gb.os-linux`;
    // The spec names no type or place. The Node gets them from its size and from vCenter's tags.
    return { type, size, region: "region-a", zone: vsphere.defaultZone, spot: false, diskGiB: diskSize(spec.diskGiB) };
  },
  providerID: (_launch, id) => `vsphere://${id}`,
};

export const PROVIDERS = { aws, azure, gcp, vsphere } as const;
export type ProviderName = keyof typeof PROVIDERS;

export function providerOf(spec: JsonObject): Provider {
  return Object.values(PROVIDERS).find(({ kind }) => kind === spec.kind) ?? aws;
}
