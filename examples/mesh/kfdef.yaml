# A small web application behind a service mesh that Slipway installs. docs/mesh.md walks through it.
apiVersion: kfdef.apps.kubeflow.org/v1
kind: KfDef
metadata:
  name: portal
  namespace: demo
spec:
  repos:
    - name: manifests
      uri: file:manifests
  applications:
    - name: dashboard
      kustomizeConfig:
        repoRef:
          name: manifests
          path: odh-dashboard
        overlays:
          - highly-available
        parameters:
          - name: greeting
            value: Welcome to the sandbox
  plugins:
    - kind: KfOssmPlugin
      spec:
        mesh:
          installationMode: minimal
          domain: apps.sandbox.localhost
