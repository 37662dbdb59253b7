import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { PARTS } from "../../../src/operator/parts.js";
import { parseSettings } from "../../../src/operator/settings.js";
import { parseDocuments } from "../../../src/support/documents.js";
import { CHART, helm, valuesFile } from "../../support/helm.js";
import { runCli } from "../../support/index.js";

const image = "registry.test/slipway:1";
const only = (...on) => Object.fromEntries(Object.keys(PARTS).map((name) => [name, on.includes(name)]));
const template = (values, ...flags) =>
  helm(["template", "slipway", CHART, "-n", "123", "--kube-version", "1.34.0", "-f", valuesFile(values), ...flags]);

/** Objects by name, without what cannot matter: the order of rules and the layout of YAML. */
function normalised(text) {
  const objects = parseDocuments(text, "output");
  for (const object of objects) {
    object.rules &&= object.rules
      .map(({ apiGroups, resources, resourceNames, verbs }) =>
        JSON.stringify([apiGroups, resources, resourceNames, verbs]),
      )
      .sort();
    if (object.data?.["settings.yaml"]) object.data = parseDocuments(object.data["settings.yaml"], "settings");
  }
  return Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

it.each([
  ["the defaults", {}],
  ["every part", { parts: only(...Object.keys(PARTS)) }],
  ["one part on the host's network", { parts: only("nim"), replicas: 1, hostNetwork: true }],
  [
    "every other value",
    {
      parts: { mesh: true },
      settings: {
        logLevel: "debug",
        leaderElection: { leaseDuration: "137s", renewDeadline: "107s" },
        capacity: { karpenter: false, maxMachines: "20" },
        queue: { allowedKinds: ["pods", "routes.route.openshift.io"] },
        ray: { rayDashboardOAuthEnabled: true },
      },
      imagePullSecrets: ["a", "b"],
      resources: { limits: { cpu: "2" } },
      nodeSelector: { role: "infra" },
      tolerations: [{ operator: "Exists" }],
      priorityClassName: "high",
      proxy: { httpsProxy: "http://proxy.test:3128", noProxy: ".corp.test" },
      trustedCa: { configMap: "ca" },
      monitoring: { enabled: true, labels: { release: "prometheus" } },
      skipCrds: ["appwrappers.workload.codeflare.dev"],
    },
  ],
])("the chart and slipway manifests agree on %s", async (_name, given) => {
  const values = { image, ...given };
  const manifests = (...flags) => runCli(["manifests", "-n", "123", "--values", valuesFile(values), ...flags]);
  const [chart, rest, crds] = await Promise.all([template(values), manifests(), manifests("--crds")]);
  expect(rest.stderr).toBe("");
  expect(normalised(chart)).toEqual(normalised(`${rest.stdout}---\n${crds.stdout}`));
});

it.each([
  [{}, "image: is required"],
  [{ image, replicsa: 3 }, "replicsa"],
  [{ image, settings: { nim: { airGaped: true } } }, "airGaped"],
  [{ image, settings: { probeAddress: ":1" } }, "probeAddress"],
  [{ image, settings: { capacity: { perNamespace: { maxGpu: 1 } } } }, "maxGpu"],
  [{ image, settings: { capacity: { namespaces: { a: { budget: { costs: 1 } } } } } }, "costs"],
  [{ image, settings: { leaderElection: { renewDeadline: "1m" } } }, "retryPeriod < renewDeadline"],
  [{ image, settings: { capacity: { clusterApi: { kubeconfig: "/a" } } } }, "namespace"],
  [{ image, settings: { ray: { gateway: { name: "a", namespace: "b" } } } }, "ingressDomain"],
  [{ image, settings: { queue: { allowedKinds: ["roles.rbac.authorization.k8s.io"] } } }, "allowedKinds"],
  [{ image, parts: only() }, "at least one"],
])("both refuse %j", async (values, message) => {
  await expect(template(values)).rejects.toThrow(message);
  expect(await runCli(["manifests", "--values", valuesFile(values)])).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

describe("for every setting", () => {
  const { settings: schema } = JSON.parse(readFileSync(`${CHART}/values.schema.json`, "utf8")).properties;
  const pathsIn = ({ properties, additionalProperties: any, required }, path) => {
    if (required || (!properties && !any)) return [path];
    const fields = { ...properties, ...(any && { some: any }) };
    return Object.entries(fields).flatMap(([key, field]) => pathsIn(field, [...path, key]));
  };
  // The rules that tie these to their neighbours have cases of their own above.
  const paths = pathsIn(schema, []).filter((path) => !/^leaderElection\.(?!enabled)|kubeconfig$/.test(path.join(".")));
  const withValue = (some, value) => {
    const settings = {};
    for (const path of some)
      path.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), settings)[path.at(-1)] = value;
    return settings;
  };

  const NUMBERS = [0, 1, 30, -1, 1.5, "0", "30", "-1", "1.5"];
  const TEXTS = [
    "ten",
    "",
    "yes",
    "0s",
    "50ms",
    "5s",
    "1h30m",
    "16Gi",
    "Not a name",
    "http://a.test",
    "https://a.test/b",
  ];
  it.concurrent.for([...NUMBERS, ...TEXTS, true, [["a"]], { a: 1 }])(
    "Helm and the operator agree on %j",
    async (value, { expect }) => {
      const output = await template({ image, settings: withValue(paths, value) }).catch(({ message }) => message);
      const differing = [];
      for (const path of paths) {
        const byHelm = new RegExp(`settings[./]${path.join("[./]")}\\b`).test(output);
        const parts = path[0] in PARTS ? [path[0]] : undefined;
        const byOperator = await parseSettings({ ...withValue([path], value), parts }).then(
          () => false,
          () => true,
        );
        if (byHelm !== byOperator)
          differing.push(`${path.join(".")}: only ${byHelm ? "Helm" : "the operator"} refuses`);
      }
      expect(paths.length).toBeGreaterThan(80);
      expect(differing).toEqual([]);
    },
  );
});

it("rolls the pods for a setting that needs a restart, and for no other", async () => {
  const podsWith = async (settings) =>
    normalised(await template({ image, settings }))["Deployment/slipway"].spec.template;
  const [plain, limited, slower] = await Promise.all(
    [{}, { capacity: { maxMachines: 1 } }, { shutdownTimeout: "9s" }].map(podsWith),
  );
  expect(limited).toEqual(plain);
  expect(slower).not.toEqual(plain);
});

it("never gives the main account a way to more rights", async () => {
  const objects = parseDocuments(await template({ image, parts: only(...Object.keys(PARTS)) }), "output");
  const bound = objects
    .filter(({ subjects }) => subjects?.some(({ name }) => name === "slipway"))
    .map(({ roleRef }) => roleRef.name);
  const rules = objects.filter(({ metadata }) => bound.includes(metadata.name)).flatMap((object) => object.rules ?? []);
  expect(rules.length).toBeGreaterThan(20);
  expect(
    rules
      .filter(({ verbs, resources }) =>
        [...verbs, ...(resources ?? [])].some((word) => ["*", "escalate", "bind", "impersonate"].includes(word)),
      )
      .map(({ apiGroups, verbs }) => `${apiGroups} ${verbs}`),
    // Each Cluster API provider names its own kinds of template, which a copy of a MachineDeployment needs.
  ).toEqual(["infrastructure.cluster.x-k8s.io get,create,delete", "bootstrap.cluster.x-k8s.io get,create,delete"]);
});

it("holds a Namespace only if it is Slipway's own, and marks that and each CRD against pruning", async () => {
  const render = async (...flags) =>
    parseDocuments((await runCli(["manifests", "--image", image, ...flags])).stdout, "");
  const [named, own, crds] = await Promise.all([render("-n", "shared"), render(), render("--crds")]);
  expect(named.map(({ kind }) => kind)).not.toContain("Namespace");
  expect(own[0].metadata.name).toBe("slipway-system");
  for (const { metadata } of [own[0], ...crds]) {
    expect(metadata.annotations).toMatchObject({
      "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
      "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });
  }
});

it("ships the exporter's SCC where the cluster has that API, and gives the operator priority and room", async () => {
  const [plain, openShift] = await Promise.all([
    template({ image }),
    template({ image }, "--api-versions", "security.openshift.io/v1"),
  ]);
  const scc = "SecurityContextConstraints/resource-topology-exporter-v2";
  expect([scc in normalised(plain), scc in normalised(openShift)]).toEqual([false, true]);
  expect(normalised(plain)["Deployment/slipway"].spec.template.spec).toMatchObject({
    priorityClassName: "system-cluster-critical",
    containers: [{ resources: { requests: { memory: "256Mi" } } }],
  });
});
