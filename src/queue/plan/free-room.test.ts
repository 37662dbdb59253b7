import fc from "fast-check";
import { expect, it } from "vitest";
import { GPU, podTemplate } from "../../../test/support/wrappers.js";
import { OWNER_LABEL } from "../../api/machine-grant.js";
import { groupFrom } from "../../placement/demand.js";
import { FreeRoom, fitOn } from "./free-room.js";

const TAINT = { key: "gpu", effect: "NoSchedule" };
const uid = fc.constantFrom("a", "b", "c");
const zone = fc.constantFrom("x", "y");

const node = fc
  .record({ gpus: fc.nat(4), cpu: fc.nat(8), zone, tainted: fc.boolean(), owner: fc.option(uid, { freq: 2 }) })
  .map(({ gpus, cpu, zone, tainted, owner }) => {
    const labels = { zone, ...(owner && { [OWNER_LABEL]: owner }) };
    return { labels, taints: tainted ? [TAINT] : [], free: { [GPU]: gpus * 1000, cpu: cpu * 1000, pods: 9000 } };
  });

const group = fc
  .record({ count: fc.nat(3), gpus: fc.nat(5), cpu: fc.nat(9), zone: fc.option(zone), tolerates: fc.boolean() })
  .map(({ count, gpus, cpu, zone, tolerates }) => {
    const spec = {
      nodeSelector: zone ? { zone } : {},
      tolerations: tolerates ? [{ ...TAINT, operator: "Exists" }] : [],
    };
    return groupFrom({ name: "g", count, template: podTemplate({ [GPU]: gpus, cpu }, spec), field: "" });
  });

it("answers each gang as a look at every node would, while room is taken and given back", () => {
  const gang = fc.record({ uid, groups: fc.array(group, { maxLength: 2 }), givesBack: fc.boolean() });
  const gangs = fc.array(gang, { maxLength: 30, size: "max" });
  const property = fc.property(fc.array(node, { maxLength: 5 }), gangs, (given, waiting) => {
    const nodes = given.map(({ labels, taints, free }, index) => {
      const facts = { metadata: { name: `n${index}`, labels }, usable: true, taints, allocatable: free };
      return { node: facts, free, lowestPriority: Infinity };
    });
    const room = new FreeRoom({ nodes, occupantsOf: () => [] });
    const taken = [];
    for (const waiter of waiting) {
      const fit = room.fit({ ...waiter, preemptsBelow: 0 });
      expect(fit).toEqual(fitOn(waiter, room.nodes));
      if (fit.assignments) {
        room.take(fit.assignments);
        taken.push(fit.assignments);
      } else if (waiter.givesBack) room.take(taken.pop() ?? [], -1);
    }
  });
  fc.assert(property, { seed: 21, numRuns: 300 });
});
