# For an admin: a Kueue queue whose workloads get their machines from Slipway before they are admitted.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: slipway
spec:
  controllerName: slipway.dev/capacity
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: on-demand
# With no instance type here, Slipway takes the smallest that fits. To choose one:
# spec:
#   nodeLabels:
#     node.kubernetes.io/instance-type: g4dn.xlarge
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: on-demand
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: on-demand
          resources:
            - { name: cpu, nominalQuota: 400 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 64 }
  admissionChecksStrategy:
    admissionChecks:
      - name: slipway
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: on-demand
  namespace: demo
spec:
  clusterQueue: on-demand
