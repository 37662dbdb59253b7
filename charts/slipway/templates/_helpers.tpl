{{/* The operator processes, as JSON: each one's name, with the parts that it runs. */}}
{{- define "slipway.instances" -}}
{{- $instances := dict -}}
{{- range $part, $on := .Values.parts -}}
  {{- if $on -}}
    {{- $name := ($.Files.Get (printf "generated/%s.json" $part) | fromJson).instance -}}
    {{- $_ := set $instances $name (append (get $instances $name | default list) $part) -}}
  {{- end -}}
{{- end -}}
{{- if not $instances }}{{ fail "parts: turn on at least one" }}{{ end -}}
{{- toJson $instances -}}
{{- end -}}

{{/* A generated file, as JSON, with the release's namespace in place. Takes a list: the root and the file's name. */}}
{{- define "slipway.generated" -}}
{{- $root := index . 0 -}}
{{- $root.Files.Get (printf "generated/%s.json" (index . 1)) | replace "release-namespace" $root.Release.Namespace -}}
{{- end -}}

{{- define "slipway.labels" -}}
app.kubernetes.io/name: {{ . }}
app.kubernetes.io/part-of: slipway
{{- end -}}
