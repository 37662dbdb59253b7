// Facts about common machine types that no cluster object states.

export interface KnownType {
  readonly cpu: number;
  readonly memoryGiB: number;
  readonly gpus: number;
  readonly pricePerHour: number;
}

/** The prices are AWS's list prices of this day: US dollars, on demand, in us-east-1, without disks or licences. */
export const LIST_PRICE_DATE = "2026-07-06";

const ROWS: ReadonlyArray<readonly [type: string, cpu: number, memoryGiB: number, gpus: number, price: number]> = [
  ["m5.xlarge", 4, 16, 0, 0.192],
  ["m5.2xlarge", 8, 32, 0, 0.384],
  ["m5.4xlarge", 16, 64, 0, 0.768],
  ["m6i.xlarge", 4, 16, 0, 0.192],
  ["m6i.2xlarge", 8, 32, 0, 0.384],
  ["c5.4xlarge", 16, 32, 0, 0.68],
  ["r5.2xlarge", 8, 64, 0, 0.504],
  ["g4dn.xlarge", 4, 16, 1, 0.526],
  ["g4dn.2xlarge", 8, 32, 1, 0.752],
  ["g4dn.12xlarge", 48, 192, 4, 3.912],
  ["g5.xlarge", 4, 16, 1, 1.006],
  ["g5.2xlarge", 8, 32, 1, 1.212],
  ["g5.12xlarge", 48, 192, 4, 5.672],
  ["g5.48xlarge", 192, 768, 8, 16.288],
  ["g6.xlarge", 4, 16, 1, 0.8048],
  ["g6.12xlarge", 48, 192, 4, 4.6016],
  ["g6e.xlarge", 4, 32, 1, 1.861],
  ["g6e.12xlarge", 48, 384, 4, 10.49264],
  ["p3.2xlarge", 8, 61, 1, 3.06],
  ["p3.8xlarge", 32, 244, 4, 12.24],
  ["p4d.24xlarge", 96, 1152, 8, 21.957642],
  ["p4de.24xlarge", 96, 1152, 8, 27.44705],
  ["p5.48xlarge", 192, 2048, 8, 55.04],
  ["p5en.48xlarge", 192, 2048, 8, 63.296],
];

export const KNOWN_TYPES: ReadonlyMap<string, KnownType> = new Map(
  ROWS.map(([type, cpu, memoryGiB, gpus, pricePerHour]) => [type, { cpu, memoryGiB, gpus, pricePerHour }]),
);

/** The providers count these types' devices as GPUs too, without naming the vendor. */
const OTHER_DEVICES: ReadonlyArray<readonly [RegExp, string]> = [
  [/^g4ad\.|^Standard_(NV\d+as_v4|NG|NV\d+ads_V710|ND\d+\w*_MI\d+)/i, "amd.com/gpu"],
  [/^(inf|trn)\d/, "aws.amazon.com/neuron"],
  [/^dl1\./, "habana.ai/gaudi"],
];

export function gpuResourceOf(type: string): string {
  return OTHER_DEVICES.find(([pattern]) => pattern.test(type))?.[1] ?? "nvidia.com/gpu";
}

const GPU_MODELS: ReadonlyArray<readonly [RegExp, string]> = [
  [/^g4dn\./, "T4"],
  [/^g5\./, "A10G"],
  [/^g6\.|^g2-/, "L4"],
  [/^g6e\./, "L40S"],
  [/^p3(dn)?\./, "V100"],
  [/^p4de?\.|^a2-/, "A100"],
  [/^p5\.|^a3-(high|mega)/, "H100"],
  [/^p5en?\.|^a3-ultra/, "H200"],
];

/** Azure's types spell the model out, as in Standard_NC24ads_A100_v4. */
export function gpuModelOf(type: string): string | undefined {
  return GPU_MODELS.find(([pattern]) => pattern.test(type))?.[1] ?? /_([AHLTV]\d+S?)_v\d/.exec(type)?.[1];
}
