# Describes one of Cluster Autoscaler's node groups to Slipway. No pod is made from it.
apiVersion: v1
kind: PodTemplate
metadata:
  name: g4dn-xlarge
  namespace: slipway-system
  labels:
    slipway.dev/offer: "true"
template:
  spec:
    # The labels of the group's Nodes. List their taints, if they have any, as tolerations.
    nodeSelector:
      node.kubernetes.io/instance-type: g4dn.xlarge
      topology.kubernetes.io/zone: us-east-1a
    containers:
      - name: machine
        image: registry.k8s.io/pause:3.10
