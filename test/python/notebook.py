"""What a notebook does with the CodeFlare SDK. Nothing here knows of Slipway."""

import sys
import time

from codeflare_sdk import Cluster, ClusterConfiguration, RayJob, get_cluster

# The SDK finds the kubeconfig, with the token that `oc login` leaves there.
namespace = sys.argv[1]


def until_done(job):
    while (status := job.status(print_to_console=False)[0].name) not in ("COMPLETE", "FAILED"):
        time.sleep(1)
    return status


cluster = Cluster(
    ClusterConfiguration(name="notebook", namespace=namespace, worker_extended_resource_requests={"nvidia.com/gpu": 1})
)
cluster.apply()
cluster.wait_ready()
print("status:", cluster.status(print_to_console=False)[0].name)
print("dashboard:", get_cluster("notebook", namespace).cluster_dashboard_uri())

client = cluster.job_client
job_id = client.submit_job(entrypoint="python hello.py", runtime_env={"working_dir": "."})
while not client.get_job_status(job_id).is_terminal():
    time.sleep(1)
print("job:", cluster.job_status(job_id), cluster.job_logs(job_id).splitlines()[-1])

job = RayJob(job_name="on-cluster", cluster_name="notebook", namespace=namespace, entrypoint="python hello.py")
job.submit()
print("rayjob:", until_done(job))
job.delete()

input("Press Enter to take the cluster down.\n")
cluster.down()
print("status:", cluster.status(print_to_console=False)[0].name)
