/** Collects a stream, or gives undefined as soon as it passes `maxBytes`. */
export async function readAtMost(stream: AsyncIterable<Buffer>, maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, size);
}

export const MiB = 1024 * 1024;

export function formatBytes(bytes: number): string {
  const [size, unit] = bytes >= 1024 * MiB ? [1024 * MiB, "GiB"] : bytes >= MiB ? [MiB, "MiB"] : [1024, "KiB"];
  return `${Number((bytes / size).toFixed(1))} ${unit}`;
}
