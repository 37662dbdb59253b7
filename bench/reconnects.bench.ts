import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { it } from "vitest";
import { ConfigMaps } from "../src/api/core.js";
import { reflect } from "../src/kube/reflector.js";
import { useControlPlane } from "../test/support/index.js";
import { startTcpProxy } from "../test/support/tcp-proxy.js";
import { report } from "./support/measure.js";

const plane = useControlPlane();
setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

it("1,000 reconnects of a watch", async () => {
  const proxy = await startTcpProxy(plane.admin);
  const client = proxy.client.with({ signal: new AbortController().signal });
  const heaps = [];
  let opened = 0;
  for await (const { type } of reflect(
    client,
    ConfigMaps,
    {},
    { backoff: { firstMs: 0, maxMs: 0 }, watchSeconds: 300 },
  )) {
    if (type !== "BOOKMARK") continue;
    if (++opened % 1000 === 200) {
      collectGarbage();
      heaps.push(process.memoryUsage().heapUsed / 2 ** 20);
    }
    if (heaps.length === 2) break;
    proxy.cut();
  }
  report("heap growth over 1,000 reconnects", "MiB", [heaps[1] - heaps[0]]);
  report("connections open after them", "", [proxy.open()]);
  proxy.close();
});
