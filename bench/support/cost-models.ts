// What the same jobs would cost under other policies. These are models, not the programs themselves.
import { addTo, gpusIn, timesWithin } from "../../src/placement/amounts.js";
import { BOOT_MS, fitting, type Job, STOP_MS, type Tally } from "./jobs.js";

const HOUR_MS = 3_600_000;
const UNNEEDED_MS = 10 * 60_000;

/** No boot and no idle time, and each pod pays only its GPUs' share of the type in which those are cheapest. */
export function lowerBound(jobs: readonly Job[]): Tally {
  const tally = { money: 0, paidMs: 0, usedMs: 0, waits: [0] };
  for (const job of jobs) {
    const { count, requests } = job.group;
    const perGpu = Math.min(...fitting(job).map(({ price, gpus }) => price.perHour / gpus));
    tally.money += (count * gpusIn(requests) * perGpu * job.runMs) / HOUR_MS;
    tally.paidMs = tally.usedMs += count * job.runMs;
  }
  return tally;
}

/** One machine for each pod, of the cheapest type that holds it, and no reuse. */
export function instaScale(jobs: readonly Job[]): Tally {
  const tally = { money: 0, paidMs: 0, usedMs: 0, waits: jobs.map(() => BOOT_MS) };
  for (const job of jobs) {
    const paid = job.group.count * (BOOT_MS + job.runMs + STOP_MS);
    tally.paidMs += paid;
    tally.usedMs += job.group.count * job.runMs;
    tally.money += (paid / HOUR_MS) * fitting(job)[0].price.perHour;
  }
  return tally;
}

/**
 * A pod goes on an empty node of the cheapest type that holds it, and else such a node is bought. A node goes after ten
 * minutes with no pod. With `shared`, a pod takes any node that has room, whoever else runs there.
 */
export function autoscaler(jobs: readonly Job[], { shared = false } = {}): Tally {
  const tally = { money: 0, paidMs: 0, usedMs: 0, waits: [] };
  let nodes = [];
  const retire = (now) => {
    for (const { offer, orderedAt, busyUntil } of nodes.filter((node) => node.busyUntil + UNNEEDED_MS <= now)) {
      const paid = busyUntil + UNNEEDED_MS + STOP_MS - orderedAt;
      tally.paidMs += paid;
      tally.money += (paid / HOUR_MS) * offer.price.perHour;
    }
    nodes = nodes.filter(({ busyUntil }) => busyUntil + UNNEEDED_MS > now);
  };
  for (const job of jobs) {
    const { submitAt: now, group, runMs } = job;
    const [cheapest] = fitting(job);
    retire(now);
    const hasRoom = (node) => {
      node.pods = node.pods.filter(({ endsAt }) => endsAt > now);
      if (!shared) return node.pods.length === 0 && node.offer === cheapest;
      const free = { ...node.offer.node.allocatable };
      for (const { requests } of node.pods) addTo(free, requests, -1);
      return timesWithin(group.requests, free) > 0;
    };
    const readyAt = ({ orderedAt }) => Math.max(now, orderedAt + BOOT_MS);
    const pod = { requests: group.requests, endsAt: Number.POSITIVE_INFINITY };
    const chosen = Array.from({ length: group.count }, () => {
      const open = nodes
        .filter(hasRoom)
        .sort((a, b) => readyAt(a) - readyAt(b) || a.offer.price.perHour - b.offer.price.perHour);
      if (open.length === 0) nodes.push({ offer: cheapest, orderedAt: now, busyUntil: now, pods: [] });
      const node = open[0] ?? nodes.at(-1);
      node.pods.push(pod);
      return node;
    });
    const start = Math.max(...chosen.map(readyAt));
    pod.endsAt = start + runMs;
    tally.waits.push(start - now);
    for (const node of chosen) {
      tally.usedMs += Math.max(0, pod.endsAt - Math.max(start, node.busyUntil));
      node.busyUntil = Math.max(node.busyUntil, pod.endsAt);
    }
  }
  retire(Number.POSITIVE_INFINITY);
  return tally;
}
