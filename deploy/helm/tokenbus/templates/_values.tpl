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

{{/*
JSON: each pool of workers. That is each model over the `worker` defaults, followed by its prefill pool if it has one.
A pool has its `names`, the `kind` and name of its `deployment`, a `role` if its model is split, and a `place` for errors.
*/}}
{{- define "tokenbus.workers" -}}
{{- $workers := list -}}
{{- range $index, $model := .Values.models -}}
  {{- $worker := deepCopy $.Values.worker -}}
  {{- include "tokenbus.overlay" (list $worker .) -}}
  {{- $name := .name | default .model -}}
  {{- $_ := set $worker "names" (prepend (.aliases | default list) $name | uniq) -}}
  {{- $_ := set $worker "place" (printf "models[%d] (%s)" $index $name) -}}
  {{- $pools := list $worker -}}
  {{- if dig "prefill" "enabled" false $worker -}}
    {{- $pools = append $pools (include "tokenbus.prefillPool" (list $worker $.Values.worker $model) | fromJson) -}}
    {{- $_ := set $worker "role" "decode" -}}
  {{- end -}}
  {{- range $pools -}}
    {{- $isGroup := gt (int .nodes) 1 -}}
    {{- /* Under --reuse-values, an older release's defaults have no `nodes`. */ -}}
    {{- $_ := set . "nodes" (.nodes | default 1) -}}
    {{- $_ := set . "apiVersion" (ternary "leaderworkerset.x-k8s.io/v1" "apps/v1" $isGroup) -}}
    {{- $_ := set . "kind" (ternary "LeaderWorkerSet" "Deployment" $isGroup) -}}
    {{- /* Decoders keep the name and selector of an unsplit model's workers, so that splitting it is a rollout. */ -}}
    {{- $infix := ternary "-prefill-" "-worker-" (eq (get . "role") "prefill") -}}
    {{- /* KEDA adds nine characters. A group's pods get a label with its number and a hash. */ -}}
    {{- $deployment := list (print (include "tokenbus.fullname" $) $infix $name) (ternary 48 54 $isGroup) -}}
    {{- $_ := set . "deployment" (include "tokenbus.dnsLabel" $deployment) -}}
    {{- $workers = append $workers . -}}
  {{- end -}}
{{- end -}}
{{- toJson $workers -}}
{{- end -}}

{{/* (list WORKER DEFAULTS MODEL). JSON: a model's prefill pool, which shares all with its workers but their numbers. */}}
{{- define "tokenbus.prefillPool" -}}
{{- $pool := deepCopy (first .) -}}
{{- /* As in values.yaml, which --reuse-values does not read. */ -}}
{{- $_ := set $pool "replicas" 1 -}}
{{- $_ := set $pool "autoscaling" (dict "enabled" false "minReplicas" 1 "maxReplicas" 4 "requestsPerWorker" 4 "scaleDownDelaySeconds" 600) -}}
{{- range rest . }}{{ include "tokenbus.overlay" (list $pool (.prefill | default dict | deepCopy)) }}{{ end -}}
{{- $_ := set $pool "role" "prefill" -}}
{{- $_ := set $pool "place" (print $pool.place ", prefill") -}}
{{- toJson $pool -}}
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
