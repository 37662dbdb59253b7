import { describe, inject, it } from "vitest";
import { type Peer, programOf } from "./peer.js";

/**
 * A suite that runs on the stand-ins in `npm test`, and on these real controllers in `npm run test:peers`. It hands
 * what it is given to `useSandbox({ peers })`: the peers, or an empty list for the stand-ins. A suite that names no
 * peer runs in `npm test` alone.
 */
export function describeWithPeers(
  title: string,
  peers: readonly Peer[],
  suite: (peers: readonly Peer[]) => void,
): void {
  if (!inject("realPeers")) return void describe(title, () => suite([]));
  if (peers.length === 0) return;
  const missing = peers.filter((peer) => !programOf(peer)).map(({ variable }) => variable);
  describe(`${title}, on ${peers.map(({ variable }) => variable).join(" and ")}`, () => {
    if (missing.length === 0) suite(peers);
    else it.skip(`NOT RUN: set ${missing.join(" and ")}`, () => {});
  });
}
