"""Runs one task on every GPU worker of the cluster, and says where each ran.

    slipway job submit --cluster demo --working-dir examples/gpu-tasks -- python main.py
"""

import os
import random
import sys
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

SAMPLES = 200_000
WORKERS = int(sys.argv[1]) if len(sys.argv) > 1 else 2


@ray.remote(num_gpus=1)
def count_hits(seed):
    """Throws darts at a quarter circle. A real task would use the GPU that Ray reserved for it."""
    dice = random.Random(seed)
    hits = sum(dice.random() ** 2 + dice.random() ** 2 <= 1 for _ in range(SAMPLES))
    return ray.get_runtime_context().get_node_id(), ray.get_gpu_ids(), hits


def gpu_nodes():
    """A worker's pod is ready a moment before Ray has heard of it."""
    deadline = time.monotonic() + 120
    while True:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        if len(nodes) >= WORKERS:
            return nodes
        if time.monotonic() > deadline:
            sys.exit(f"expected {WORKERS} GPU workers, found {len(nodes)}")
        time.sleep(0.2)


# Without this, Ray warns of a change to come in how it hides GPUs from tasks that ask for none.
os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
ray.init(logging_level="error")
tasks = [
    count_hits.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(seed)
    for seed, node in enumerate(gpu_nodes())
]
results = ray.get(tasks)
# Left to Python's exit, Ray's log thread can end in a traceback.
ray.shutdown()

for number, (node, gpus, _) in enumerate(results):
    print(f"task {number} ran on worker {node[:8]} with GPU {gpus[0]}")
print(f"pi is about {4 * sum(hits for *_, hits in results) / (SAMPLES * len(results)):.3f}")
print(f"tasks ran on {len({node for node, *_ in results})} GPU workers")
