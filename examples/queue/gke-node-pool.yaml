# Describes a GKE node pool with queued provisioning to Slipway. No pod is made from it.
apiVersion: v1
kind: PodTemplate
metadata:
  name: g2-standard-8
  namespace: slipway-system
  labels:
    slipway.dev/offer: "true"
    cloud.google.com/apply-warden-policies: "true"
  annotations:
    slipway.dev/provisioning-class: queued-provisioning.gke.io
template:
  spec:
    nodeSelector:
      node.kubernetes.io/instance-type: g2-standard-8
    # The pool's taints. A workload's pods must tolerate them too.
    tolerations:
      - { key: cloud.google.com/gke-queued, value: "true", effect: NoSchedule }
      - { key: nvidia.com/gpu, value: present, effect: NoSchedule }
    containers:
      - name: machine
        image: registry.k8s.io/pause:3.10
