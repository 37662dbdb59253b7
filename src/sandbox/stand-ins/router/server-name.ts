/** The size of the TLS record that these bytes begin, or undefined until its header is whole. */
export function recordSize(bytes: Buffer): number | undefined {
  return bytes.length < 5 ? undefined : 5 + bytes.readUInt16BE(3);
}

/** The host that a TLS ClientHello asks for (RFC 6066). Undefined if it names none or is no ClientHello. */
export function serverName(hello: Buffer): string | undefined {
  try {
    // Past the record and handshake headers, the version and the random: session id, ciphers, compression.
    let at = 43;
    for (const lengthBytes of [1, 2, 1]) at += lengthBytes + hello.readUIntBE(at, lengthBytes);
    for (at += 2; hello.readUInt16BE(at) !== 0; ) at += 4 + hello.readUInt16BE(at + 2);
    return hello.toString("ascii", at + 9, at + 9 + hello.readUInt16BE(at + 7));
  } catch {
    return undefined;
  }
}
