{{/* (list BASE CHANGES): changes BASE. Unlike with mergeOverwrite, a null removes, and any other value counts. */}}
{{- define "tokenbus.overlay" -}}
{{- $base := first . -}}
{{- range $key, $value := last . -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $base $key -}}
  {{- else if and (kindIs "map" $value) (kindIs "map" (get $base $key)) -}}
    {{- include "tokenbus.overlay" (list (get $base $key) $value) -}}
  {{- else -}}
    {{- $_ := set $base $key $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* JSON: each model over the `worker` defaults, with its `names`, and the `kind` and name of its `deployment`. */}}
{{- define "tokenbus.workers" -}}
{{- $workers := list -}}
{{- range .Values.models -}}
  {{- $worker := deepCopy $.Values.worker -}}
  {{- include "tokenbus.overlay" (list $worker .) -}}
  {{- $name := .name | default .model -}}
  {{- $_ := set $worker "names" (prepend (.aliases | default list) $name | uniq) -}}
  {{- $isGroup := gt (int $worker.nodes) 1 -}}
  {{- /* Under --reuse-values, an older release's defaults have no `nodes`. */ -}}
  {{- $_ := set $worker "nodes" ($worker.nodes | default 1) -}}
  {{- $_ := set $worker "apiVersion" (ternary "leaderworkerset.x-k8s.io/v1" "apps/v1" $isGroup) -}}
  {{- $_ := set $worker "kind" (ternary "LeaderWorkerSet" "Deployment" $isGroup) -}}
  {{- /* KEDA adds nine characters. A group's pods get a label with its number and a hash. */ -}}
  {{- $deployment := list (print (include "tokenbus.fullname" $) "-worker-" $name) (ternary 48 54 $isGroup) -}}
  {{- $_ := set $worker "deployment" (include "tokenbus.dnsLabel" $deployment) -}}
  {{- $workers = append $workers $worker -}}
{{- end -}}
{{- toJson $workers -}}
{{- end -}}

{{/* Any value as text. Printed directly, a million would be 1e+06. */}}
{{- define "tokenbus.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* A map of options as a container's arguments. */}}
{{- define "tokenbus.flags" -}}
{{- range $name, $value := . }}
  {{- if kindIs "bool" $value }}
- {{ print (ternary "--" "--no-" $value) $name | toJson }}
  {{- else if kindIs "slice" $value }}
    {{- if $value }}
- {{ print "--" $name | toJson }}
    {{- end }}
    {{- range $value }}
- {{ include "tokenbus.text" . | toJson }}
    {{- end }}
  {{- else if not (kindIs "invalid" $value) }}
- {{ print "--" $name "=" (include "tokenbus.text" $value) | toJson }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* (list OWN OPERATOR'S): two maps of variables as a container's `env`. */}}
{{- define "tokenbus.env" -}}
{{- $all := dict }}
{{- range . }}{{ range $name, $value := . }}{{ $_ := set $all $name $value }}{{ end }}{{ end }}
{{- range $name, $value := $all }}
  {{- if kindIs "map" $value }}
- {{ merge (dict "name" $name) $value | toJson }}
  {{- else if not (kindIs "invalid" $value) }}
- {{ dict "name" $name "value" (include "tokenbus.text" $value) | toJson }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* The name of the Secret that holds the API keys; empty if there are none. */}}
{{- define "tokenbus.keysSecret" -}}
{{- if kindIs "string" .Values.apiKeys.content }}{{ include "tokenbus.fullname" . }}-api-keys
{{- else }}{{ .Values.apiKeys.existingSecret.name }}{{ end -}}
{{- end -}}
