{{- /* Not in crds/, where Helm would install those of parts that are off, and never upgrade any. */ -}}
{{- range $part, $on := .Values.parts }}
{{- if $on }}
{{- range (include "slipway.generated" (list $ $part) | fromJson).crds }}
{{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .metadata.name }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing }}
{{- $ownerNamespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing }}
{{- $ours := and (eq $owner $.Release.Name) (eq $ownerNamespace $.Release.Namespace) }}
{{- if and (or (not $existing) $ours) (not (has .metadata.name $.Values.skipCrds)) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
