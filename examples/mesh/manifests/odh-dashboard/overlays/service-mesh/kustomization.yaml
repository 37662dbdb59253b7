# A KfDef with the mesh plugin takes this overlay without being told.
resources:
  - ../../base
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/template/metadata/annotations
        value:
          sidecar.istio.io/inject: "true"
