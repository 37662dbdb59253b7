// Machine types for backends that must know every type before they start.
export const SPARE_SIZE = { cpu: 4, memoryMb: 16_384, gpus: 1 };
export const SPARE_TYPES = Array.from({ length: 24 }, (_, index) => `spare-${String(index).padStart(2, "0")}`);

/** For `capacity.machineTypes`: neither a NodePool nor a node group states a size. */
export const SPARE_TYPE_SETTINGS = Object.fromEntries(
  SPARE_TYPES.map((type) => [type, { cpu: "4", memory: "16Gi", gpus: 1 }]),
);

let next = 0;

/** A type that no test nearby uses. */
export function spareType(): string {
  return SPARE_TYPES[next++ % SPARE_TYPES.length];
}
