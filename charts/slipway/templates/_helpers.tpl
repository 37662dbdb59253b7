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

{{/* A schema cannot compare two values, so the order of the Lease's timings is checked here. Takes the settings. */}}
{{- define "slipway.checkLease" -}}
{{- $given := .leaderElection | default dict -}}
{{- $start := now -}}
{{- $times := list -}}
{{- range $pair := list (list "retryPeriod" "2s") (list "renewDeadline" "10s") (list "leaseDuration" "15s") -}}
  {{- $times = append $times (mustDateModify (get $given (first $pair) | default (last $pair)) $start) -}}
{{- end -}}
{{- if not (and ((index $times 0).Before (index $times 1)) ((index $times 1).Before (index $times 2))) -}}
  {{- fail "settings.leaderElection: needs 0 < retryPeriod < renewDeadline < leaseDuration" -}}
{{- end -}}
{{- end -}}
