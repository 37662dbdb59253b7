// The Kubernetes Job that KubeRay makes to hand a RayJob to Ray.
import type { Container, PodTemplate } from "../../../api/pod.js";
import type { Job } from "../../../api/workloads.js";
import { controllerReference, type Stored } from "../../../kube/objects.js";
import { parseDocuments } from "../../../support/documents.js";
import { ORIGIN_LABELS, type RayCluster, type RayJob } from "./kinds.js";
import { withTokenAuth } from "./objects.js";

/** `address` is the dashboard's `host:port`. */
export function submitterJob(job: Stored<RayJob>, cluster: RayCluster, address: string, jobId: string): Job {
  const { name, namespace } = job.metadata;
  const template = job.spec.submitterPodTemplate ?? defaultTemplate(cluster);
  const complete = (container: Container): Container =>
    withTokenAuth(cluster, {
      ...container,
      ...(!container.command?.length && { command: ["/bin/bash", "-ce", "--"], args: [script(job, address, jobId)] }),
      env: [
        ...(container.env ?? []),
        { name: "PYTHONUNBUFFERED", value: "1" },
        { name: "RAY_DASHBOARD_ADDRESS", value: address },
        { name: "RAY_JOB_SUBMISSION_ID", value: jobId },
      ],
    });
  const containers = template.spec.containers.map((container, index) => (index ? container : complete(container)));
  const labels = { [ORIGIN_LABELS.name]: name, [ORIGIN_LABELS.kind]: "RayJob" };
  return {
    metadata: { name, namespace, labels, ownerReferences: [controllerReference(job)] },
    spec: { backoffLimit: 2, template: { ...template, spec: { ...template.spec, containers } } },
  };
}

/** It has the head's image, and nothing else of the head's. */
function defaultTemplate({ spec }: RayCluster): PodTemplate {
  const image = spec.headGroupSpec.template.spec.containers[0]?.image;
  const resources = { requests: { cpu: "500m", memory: "200Mi" }, limits: { cpu: "1", memory: "1Gi" } };
  return { spec: { restartPolicy: "Never", containers: [{ name: "ray-job-submitter", image, resources }] } };
}

/** As in KubeRay, the entrypoint is pasted in as it is, and the environment in double quotes. */
function script({ spec }: RayJob, address: string, jobId: string): string {
  const [runtimeEnv] = parseDocuments(spec.runtimeEnvYAML ?? "", "runtimeEnvYAML");
  const ray = (verb: string): string => `ray job ${verb} --address http://${address}`;
  const environment = runtimeEnv ? `--runtime-env-json ${JSON.stringify(JSON.stringify(runtimeEnv))}` : "";
  const submit = `${ray("submit")} --no-wait ${environment} --submission-id ${jobId} -- ${spec.entrypoint?.trim()}`;
  return `if ! ${ray("status")} ${jobId} >/dev/null 2>&1 ; then ${submit} ; fi ; ${ray("logs")} --follow ${jobId}`;
}
