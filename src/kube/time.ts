/** A Kubernetes Time: whole seconds. */
export function timestamp(at: number = Date.now()): string {
  return `${new Date(at).toISOString().slice(0, -".000Z".length)}Z`;
}

/** A Kubernetes MicroTime. The server refuses one without exactly six fraction digits. */
export function microTimestamp(at: number = Date.now()): string {
  return new Date(at).toISOString().replace("Z", "000Z");
}
