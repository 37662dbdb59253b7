apiVersion: v2
name: slipway
description: Takes AI workloads on Kubernetes and OpenShift from request to running, and back
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
