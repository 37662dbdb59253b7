{{- /* Accounts, roles and webhook configurations, all generated from the source. */ -}}
{{- $shared := include "slipway.generated" (list . "shared") | fromJson }}
{{- range $shared.offeredRoles }}
---
{{ toYaml . }}
{{- end }}
{{- range $instance, $parts := include "slipway.instances" . | fromJson }}
{{- range get $shared.accounts $instance }}
---
{{ toYaml . }}
{{- end }}
{{- range $part := $parts }}
{{- $generated := include "slipway.generated" (list $ $part) | fromJson }}
{{- $settings := get $.Values.settings $part | default dict }}

{{- /* Some settings change what a part needs. There is a variant for each way in which they can be set. */}}
{{- $variant := "" }}
{{- range $key, $default := $generated.switches }}
{{- $default = ternary ($.Capabilities.APIVersions.Has "security.openshift.io/v1") $default (eq $key "installScc") }}
{{- $default = ternary (get $settings "manageAll") $default (eq $key "rayDashboardOAuthEnabled") }}
{{- $value := ternary (get $settings $key) $default (hasKey $settings $key) }}
{{- if and $value (not (has (toString $value | lower) (list "false" "no" "off" "0"))) }}
{{- $variant = printf "%s+%s" $variant $key }}
{{- end }}
{{- end }}

{{- range get $generated.variants $variant }}
{{- if and $generated.wrappedKinds (eq .kind "ClusterRole") (eq .metadata.name (printf "slipway-%s" $part)) }}
{{- $rules := .rules }}
{{- range ternary $settings.allowedKinds $generated.wrappedKinds (hasKey $settings "allowedKinds") }}
{{- $name := splitn "." 2 . }}
{{- $plain := dict "apiGroups" (list ($name._1 | default "")) "resources" (list $name._0) "verbs" $generated.wrappedVerbs }}
{{- $rules = concat $rules (get $generated.wrappedRules . | default (list $plain)) }}
{{- end }}
{{- $_ := set . "rules" $rules }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
