// Works out each waiting gang's position, and its start as far as stated time limits tell. Pure.
import { takeTurns } from "../../placement/order.js";
import { FreeRoom } from "./free-room.js";
import type { Assignment, Room, Waiter } from "./types.js";

/** The most gangs that get an estimated start, since each may take a scan of all nodes. */
const MAX_STEPS = 100;

/** The order in which the gangs would start if each fitted in its turn. Those with a reservation go first. */
export function queueOrder<T extends Pick<Waiter, "uid" | "rank" | "weight">>(
  waiting: readonly T[],
  { memo, standingOf }: Pick<Room, "memo" | "standingOf">,
): T[] {
  const order: T[] = [];
  for (const turn of takeTurns(waiting, standingOf)) {
    order.push(turn.item);
    turn.added = turn.item.weight;
  }
  const reserved = new Set(memo.reservations.map(({ uid }) => uid));
  return [...order.filter(({ uid }) => reserved.has(uid)), ...order.filter(({ uid }) => !reserved.has(uid))];
}

/** For the gangs at the front, the time by which each starts if all work ends by its limit. By uid. */
export function forecast(order: readonly Waiter[], room: Room, now: number): Map<string, number> {
  const estimates = new Map<string, number>();
  const front = order.filter(({ shape, hasMachines }) => !hasMachines && !room.memo.tooLarge.has(shape));
  if (front.length === 0) return estimates;
  const endings: Array<Assignment & { at: number }> = room.nodes.flatMap(({ node: { metadata } }) =>
    room
      .occupantsOf(metadata.name)
      .flatMap(({ endsAt: at, requests }) => (at === undefined ? [] : { at, requests, node: metadata.name, count: 1 })),
  );
  const free = new FreeRoom(room);
  let time = now;
  for (let step = 0; step < MAX_STEPS && front[0]; step++) {
    const [waiter] = front;
    const fit = free.fit(waiter);
    if ("assignments" in fit) {
      front.shift();
      free.take(fit.assignments);
      if (time > now) estimates.set(waiter.uid, time);
      const { limitMs } = waiter;
      if (limitMs !== undefined)
        endings.push(...fit.assignments.map((assignment) => ({ ...assignment, at: time + limitMs })));
      continue;
    }
    // If no time limit ever frees room for this gang, those behind it get no estimate either.
    const next = endings.sort((a, b) => b.at - a.at).at(-1)?.at;
    if (next === undefined) break;
    time = Math.max(time, next);
    free.take(endings.splice(endings.findIndex(({ at }) => at <= time)), -1);
  }
  return estimates;
}
