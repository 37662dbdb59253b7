# slipway ray up -f examples/ray/cluster.yaml --wait
name: training
head_memory_limits: 12
worker_memory_requests: 8
worker_memory_limits: 12
worker_groups:
  - name: gpu
    num_workers: 2
    worker_gpus: 1
  - name: loaders
    num_workers: 1
    worker_cpu_requests: 3
machine_types: [m5.xlarge, g4dn.xlarge, m5.xlarge]
idle_timeout: 30m
envs:
  EPOCHS: 3
