// A cluster with no Slipway, no KubeRay, and what an earlier install left behind.
import { expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Nodes } from "../../../src/api/core.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { packagePath } from "../../../src/support/package.js";
import { run, useControlPlane } from "../../support/index.js";
import { runPredecessor } from "../../support/predecessors.js";

const plane = useControlPlane({ dedicated: true });

it("explain names KubeRay as missing", async () => {
  const user = await plane.tenant();
  expect((await user.cli(["explain", "ray/a"])).stdout).toMatch(
    /Cause: +KubeRayMissing.*\nTo do: +Ask an admin to install/,
  );
});

it("doctor finds what is lacking and what is left over, and gives each a remedy", async (context) => {
  const mcad = await runPredecessor(plane.admin, context, { name: "mcad-controller", namespace: "kube-system" });
  await mcad.empower(AppWrappers);
  await plane.admin.create(Nodes, { metadata: { name: "forgotten", labels: { [CLAIM_LABEL]: "gone" } } });
  const { code, stdout } = await plane.cli(["doctor", "-o", "json"]);
  const findings = JSON.parse(stdout);
  const lines = findings.map(({ status, check, message }) => `${status} ${check}: ${message}`).join("\n");
  expect(code).toBe(1);
  expect(lines).toMatch(/^ok platform: Kubernetes v1\./);
  expect(lines).toContain("warning part/ray: KubeRay is not installed");
  expect(lines).toContain("failure operator: no operator has taken a Lease");
  expect(lines).toContain("warning upstream: kube-system/mcad-controller still runs");
  expect(lines).toContain("failure machines: Node forgotten");
  expect(findings.filter(({ status, remedy }) => status !== "ok" && !remedy)).toEqual([]);
});

it("doctor lists the rights that a user lacks", async () => {
  const nobody = await plane.user("nobody");
  expect((await nobody.cli(["doctor"])).stdout).toMatch(
    /! rights\/queue .*appwrappers \(get, list.*\n +→ .*rolebinding/,
  );
});

it("bash completes through the printed script", async () => {
  const script = `slipway() { "$NODE" "$CLI" "$@"; }; source <(slipway completion bash)
    COMP_WORDS=(slipway -n demo explain --wa); COMP_CWORD=4; _slipway; echo "\${COMPREPLY[@]}"`;
  const env = { NODE: process.execPath, CLI: packagePath("dist", "slipway.js") };
  expect(await run("bash", ["-c", script], { env })).toMatchObject({ code: 0, stdout: "--watch\n" });
});
