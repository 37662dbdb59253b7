# For an admin: a Kueue queue that asks Slipway for machines through Kueue's own ProvisioningRequest check.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: slipway
spec:
  provisioningClassName: capacity.slipway.dev
  # Sends the pods to the machines that were bought for them.
  podSetUpdates:
    nodeSelector:
      - key: slipway.dev/owner
        valueFromProvisioningClassDetail: owner
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: slipway-requests
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    name: slipway
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: provisioned
spec:
  # A ProvisioningRequest can give pods a selector, but no toleration.
  tolerations:
    - key: slipway.dev/owner
      operator: Exists
      effect: NoSchedule
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: provisioned
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: provisioned
          resources:
            - { name: cpu, nominalQuota: 400 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 64 }
  admissionChecksStrategy:
    admissionChecks:
      - name: slipway-requests
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: provisioned
  namespace: demo
spec:
  clusterQueue: provisioned
