# For a user: a Job that starts once both of its GPU machines have joined. They go when it ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: on-demand
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvcr.io/nvidia/cuda:12.4.1-base-ubi9
          command: [nvidia-smi]
          resources:
            requests: { cpu: 1, memory: 2Gi, nvidia.com/gpu: 1 }
            limits: { nvidia.com/gpu: 1 }
