# A NodePool that Slipway takes machines from. On AKS, the class is karpenter.azure.com/AKSNodeClass.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: slipway
  labels:
    slipway.dev/offer: "true"
spec:
  limits:
    nvidia.com/gpu: 16
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [m5.xlarge, g4dn.xlarge, p4d.24xlarge]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand, spot]
