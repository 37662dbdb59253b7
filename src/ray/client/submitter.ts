// The pod that submits a RayJob to Ray. KubeRay's default pod pastes the entrypoint and the environment into a shell
// command, which interprets quotes, `&&` and `$`. Ours passes them as data.
import { KEEP_LOG_LABEL } from "../../api/job-log.js";
import { OWNER_LABEL } from "../../api/machine-grant.js";
import type { Container, PodTemplate } from "../../api/pod.js";
import type { RayClusterSpec } from "../../api/ray.js";
import type { JsonObject } from "../../support/json.js";

export const FILES_DIRECTORY = "/home/ray/files";
export const ARCHIVE_KEY = "working_dir.zip";

const UNZIP = `import sys, os, zipfile
archive = zipfile.ZipFile(sys.argv[1])
for entry in archive.infolist():
    os.chmod(archive.extract(entry, sys.argv[2]), entry.external_attr >> 16 & 0o777 or 0o755)
`;

// KubeRay sets the two RAY_ variables, runs this again if it fails, and asks Ray itself how the job ended.
const SUBMIT = `import asyncio, contextlib, io, json, logging, os, sys, time, requests
from ray.job_submission import JobSubmissionClient

def patiently(call):
    for _ in range(150):
        try:
            return call()
        except OSError:
            time.sleep(2)
    return call()

printed = 0

async def follow_log():
    global printed
    async for text in client.tail_job_logs(job_id):
        print(text, end="")
        printed += len(text)

def print_rest_of_log():
    # The Jobs API stops at a byte that is not UTF-8. The state API gives the same file as bytes.
    query = {"submission_id": job_id, "node_id": client.get_job_info(job_id).driver_node_id, "lines": -1}
    token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
    headers = {"Authorization": "Bearer " + token} if token else {}
    reply = requests.get(address + "/api/v0/logs/file", params=query, headers=headers, timeout=60)
    reply.raise_for_status()
    print(io.TextIOWrapper(io.BytesIO(reply.content), encoding="utf-8", errors="replace").read()[printed:], end="")

logging.disable(logging.INFO)
job_id = os.environ["RAY_JOB_SUBMISSION_ID"]
address = "http://" + os.environ["RAY_DASHBOARD_ADDRESS"]
client = patiently(lambda: JobSubmissionClient(address))
if job_id not in [job.submission_id for job in client.list_jobs()]:
    client.submit_job(submission_id=job_id, **json.loads(os.environ["SLIPWAY_JOB"]))
with contextlib.suppress(Exception):
    asyncio.run(follow_log())
while not patiently(lambda: client.get_job_status(job_id)).is_terminal():
    time.sleep(1)
try:
    print_rest_of_log()
except Exception as error:
    print("The rest of the log cannot be read:", error, file=sys.stderr)
`;

export interface Submission {
  readonly entrypoint: string;
  readonly runtimeEnv: JsonObject;
  /** The Secret that holds the working directory, if that is local. */
  readonly filesSecret: string | undefined;
}

/**
 * The submitter runs the head's image wherever the head may run, and asks for so little that it fits beside the head.
 */
export function submitterTemplate({ headGroupSpec }: RayClusterSpec, submission: Submission): PodTemplate {
  const { entrypoint, runtimeEnv, filesSecret } = submission;
  const { containers, imagePullSecrets, tolerations, securityContext, nodeSelector } = headGroupSpec.template.spec;
  const files = { name: "files", mountPath: FILES_DIRECTORY };
  const archive = { name: "archive", mountPath: "/home/ray/archive", readOnly: true };
  const common = {
    image: containers[0]?.image,
    securityContext: containers[0]?.securityContext,
    resources: { requests: { cpu: "10m", memory: "200Mi" }, limits: { cpu: 1, memory: "1Gi" } },
  };
  // A kubelet would expand `$(NAME)` and `$$` in a variable's value.
  const job = JSON.stringify({ entrypoint, runtime_env: runtimeEnv }).replaceAll("$", "\\u0024");
  const submit: Container = {
    name: "ray-job-submitter",
    ...common,
    command: ["python", "-c", SUBMIT],
    env: [
      { name: "SLIPWAY_JOB", value: job },
      // The files were chosen already, when they were packed.
      { name: "RAY_RUNTIME_ENV_IGNORE_GITIGNORE", value: "1" },
    ],
  };
  const owner = nodeSelector?.[OWNER_LABEL];
  const pod = {
    restartPolicy: "Never",
    imagePullSecrets,
    tolerations,
    securityContext,
    nodeSelector: owner ? { [OWNER_LABEL]: owner } : undefined,
  };
  const metadata = { labels: { [KEEP_LOG_LABEL]: "true" } };
  if (!filesSecret) return { metadata, spec: { ...pod, containers: [submit] } };
  const command = ["python", "-c", UNZIP, `${archive.mountPath}/${ARCHIVE_KEY}`, files.mountPath];
  return {
    metadata,
    spec: {
      ...pod,
      initContainers: [{ name: "unpack-files", ...common, command, volumeMounts: [archive, files] }],
      containers: [{ ...submit, volumeMounts: [files] }],
      volumes: [
        { name: archive.name, secret: { secretName: filesSecret } },
        { name: files.name, emptyDir: {} },
      ],
    },
  };
}
