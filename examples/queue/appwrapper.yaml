# A Job that starts only when both of its pods fit. If they do not, Slipway gets the smallest machines that hold them.
apiVersion: workload.codeflare.dev/v1beta1
kind: AppWrapper
metadata:
  name: train
  labels:
    orderedinstance: auto
spec:
  priority: 5
  schedulingSpec:
    minAvailable: 2
    dispatchDuration:
      limit: 7200
  resources:
    GenericItems:
      - completionstatus: Complete,Failed
        generictemplate:
          apiVersion: batch/v1
          kind: Job
          metadata:
            name: train
          spec:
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
                      limits: { cpu: 1, memory: 2Gi, nvidia.com/gpu: 1 }
