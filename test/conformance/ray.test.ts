// Our output beside the CodeFlare SDK's own, and other tools' output on our operator.
import { describe, expect, it } from "vitest";
import { RayClusters } from "../../src/api/ray.js";
import { renderCluster } from "../../src/ray/client/launch.js";
import { RESTRICTED } from "../../src/ray/conventions.js";
import { parseDocuments } from "../../src/support/documents.js";
import { readText } from "../../src/support/files.js";
import { rayUser } from "../integration/ray/fixtures.js";
import { samplePath, useSandbox } from "../support/index.js";

// biome-ignore lint/suspicious/noExplicitAny: samples are of several kinds
type Sample = any;

async function sampleText(file: string): Promise<string> {
  const text = await readText(samplePath("ray", file));
  return text.replace(/\$\{image\}/g, "example/ray:tag").replace(/\$\{ray_version\}/g, "2.55.1");
}
const sample = async (file: string): Promise<Sample> => parseDocuments(await sampleText(file), file)[0];
const ours = (options: object): Sample => JSON.parse(JSON.stringify(renderCluster(options).manifest));

/** The differences in a spec that docs/ray-codeflare.md lists: token auth, the security context, and the spacing of a JSON string. */
function asOurs(spec: Sample): Sample {
  const { rayStartParams } = spec.headGroupSpec;
  rayStartParams.resources = rayStartParams.resources.replaceAll(": ", ":");
  for (const { template } of [spec.headGroupSpec, ...spec.workerGroupSpecs]) {
    template.spec.containers[0].securityContext = RESTRICTED;
  }
  return { ...spec, authOptions: { mode: "token" } };
}

describe("our output", () => {
  it("matches the default cluster", async () => {
    const { spec } = await sample("raycluster-default.yaml");
    expect(ours({ name: "default-cluster", image: "example/ray:tag" }).spec).toEqual(asOurs(spec));
  });

  it("matches the cluster with every option", async () => {
    const { metadata, spec } = await sample("raycluster-all-options.yaml");
    const [head, worker] = [spec.headGroupSpec, spec.workerGroupSpecs[0]].map(({ template }) => template.spec);
    const made = ours({
      ...{ name: "test-all-params", namespace: "ns", image: "example/ray:tag", num_workers: 10 },
      ...{ head_cpu_requests: 4, head_cpu_limits: 8, head_memory_requests: 12, head_memory_limits: 16 },
      ...{ worker_cpu_requests: 4, worker_cpu_limits: 8, worker_memory_requests: 12, worker_memory_limits: 16 },
      ...{ head_tolerations: head.tolerations, worker_tolerations: worker.tolerations },
      ...{ volumes: head.volumes.slice(0, 3), volume_mounts: head.containers[0].volumeMounts.slice(0, 3) },
      ...{ extended_resource_mapping: { "intel.com/gpu": "TPU" }, overwrite_default_resource_mapping: true },
      head_extended_resource_requests: { "nvidia.com/gpu": 1, "intel.com/gpu": 2 },
      worker_extended_resource_requests: { "nvidia.com/gpu": 1 },
      envs: { key1: "value1", key2: "value2" },
      labels: { key1: "value1", key2: "value2" },
      annotations: metadata.annotations,
      image_pull_secrets: ["secret1", "secret2"],
      local_queue: "local-queue-default",
    });
    expect(made.spec).toEqual(asOurs(spec));
    const { "controller-tools.k8s.io": _, ...labels } = metadata.labels;
    expect(made.metadata).toEqual({ ...metadata, labels: { ...labels, "slipway.dev/managed": "true" } });
  });

  it("matches the 2023 wrapper in label, sizes, affinity and pull secrets", async () => {
    const essentials = ({ metadata, spec }: Sample) => {
      const [{ custompodresources, generictemplate }] = spec.resources.GenericItems;
      const { headGroupSpec, workerGroupSpecs } = generictemplate.spec;
      const groups = [headGroupSpec, ...workerGroupSpecs].map(({ groupName, replicas, rayStartParams, template }) => {
        const { affinity, imagePullSecrets, containers } = template.spec;
        const { name, image, ports, resources, lifecycle } = containers[0];
        return {
          groupName,
          replicas,
          gpus: rayStartParams["num-gpus"],
          affinity,
          imagePullSecrets,
          name,
          image,
          ports,
          resources,
          lifecycle,
        };
      });
      const withoutZeroGpus = (key: string, value: unknown) =>
        key === "nvidia.com/gpu" && value === 0 ? undefined : value;
      return JSON.parse(JSON.stringify({ metadata, custompodresources, groups }, withoutZeroGpus));
    };
    const made = ours({
      ...{ name: "unit-test-cluster", namespace: "ns", image: "quay.io/project-codeflare/ray:latest-py39-cu118" },
      ...{ num_workers: 2, min_cpus: 3, max_cpus: 4, min_memory: 5, max_memory: 6, num_gpus: 7 },
      ...{ mcad: true, instascale: true, machine_types: ["cpu.small", "gpu.large"] },
      image_pull_secrets: ["unit-test-pull-secret"],
    });
    expect(essentials(made)).toEqual(essentials(await sample("2023-appwrapper-v1beta1.yaml")));
  });
});

describe("the samples, with the operator managing every cluster", () => {
  const sandbox = useSandbox({ parts: ["ray", "queue"], settings: { ray: { manageAll: true } } });

  it.for([
    "2023-appwrapper-v1beta1.yaml",
    "2023-appwrapper-v1beta1-priority.yaml",
    "2023-raycluster-and-ingress.yaml",
    "raycluster-default.yaml",
    "raycluster-all-options.yaml",
    "raycluster-token-auth.yaml",
    "rayjob-existing-cluster.yaml",
  ])("%s is accepted, and read back", async (file, context) => {
    const { ray, kubectl, namespace } = await rayUser(sandbox, context);
    const input = (await sampleText(file))
      .replaceAll("namespace: ns", `namespace: ${namespace}`)
      // One sample mounts two volumes at one path, which KubeRay's own schema refuses.
      .replace(/test2(\s+name: test3)/g, "test3$1");
    // The 2023 SDK wrote `Items`, which MCAD's own schema lacks.
    const validation = file.startsWith("2023-appwrapper") ? "warn" : "strict";
    const created = await kubectl(["create", `--validate=${validation}`, "-f", "-"], { input });
    expect(created, created.stderr).toMatchObject({ code: 0 });
    const { name } = (await sample(file)).metadata;
    expect([...(await ray.list()), ...(await ray.rayJobs.list())]).toMatchObject([{ name }]);
  });

  it("a 2023 cluster gets no TLS step of ours", async (context) => {
    const { kubectl, client, ref, namespace } = await rayUser(sandbox, context);
    const input = (await sampleText("2023-raycluster-and-ingress.yaml")).replaceAll(
      "namespace: ns",
      `namespace: ${namespace}`,
    );
    await kubectl(["create", "-f", "-"], { input });
    const { spec } = await client.get(RayClusters, ref("unit-test-cluster-ray"));
    expect(spec.headGroupSpec.template.spec.initContainers).toBeUndefined();
  });
});
