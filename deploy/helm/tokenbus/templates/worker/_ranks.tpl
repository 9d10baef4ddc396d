{{/*
JSON, for a worker: the parallel `sizes` that put its GPUs to use, and how many GPUs stay `idle` all the same.
Tensor parallelism takes what the sizes in `options` leave. With none given, each node is a pipeline stage.
*/}}
{{- define "tokenbus.ranks" -}}
{{- $options := dict -}}
{{- include "tokenbus.overlay" (list $options .options) -}}
{{- $given := pick $options "tensor-parallel-size" "pipeline-parallel-size" "data-parallel-size" "prefill-context-parallel-size" -}}
{{- $sizes := dict -}}
{{- $machines := max .nodes (get $options "nnodes" | default 1) -}}
{{- if and (gt (int .nodes) 1) (not $given) }}{{ $_ := set $sizes "pipeline-parallel-size" .nodes }}{{ end -}}
{{- if eq $machines 1 -}}
  {{- /* Other pods may hold the other data-parallel ranks. */ -}}
  {{- if hasKey $options "data-parallel-rank" }}{{ $_ := set $given "data-parallel-size" 1 }}{{ end -}}
  {{- with get $options "data-parallel-size-local" }}{{ $_ := set $given "data-parallel-size" . }}{{ end -}}
{{- end -}}
{{- $ranks := 1 -}}
{{- range concat (values $given) (values $sizes) }}{{ $ranks = mul $ranks (max . 1) }}{{ end -}}
{{- $gpus := ternary 0 (mul .gpus $machines) (eq (get $options "engine") "sim") -}}
{{- if and (not (hasKey $given "tensor-parallel-size")) (gt $gpus $ranks) (eq (mod $gpus $ranks) 0) -}}
  {{- $_ := set $sizes "tensor-parallel-size" (div $gpus $ranks) -}}
  {{- $ranks = $gpus -}}
{{- end -}}
{{- dict "sizes" $sizes "idle" (max 0 (sub $gpus $ranks)) | toJson -}}
{{- end -}}

{{/* (list WORKER COMPONENT). YAML: the options that join a group's pods. LeaderWorkerSet sets the variables. */}}
{{- define "tokenbus.groupOptions" -}}
{{- if gt (int (first .).nodes) 1 }}
nnodes: {{ int (first .).nodes }}
master-addr: $(LWS_LEADER_ADDRESS)
node-rank: $(LWS_WORKER_INDEX)
{{- if eq (last .) "follower" }}
headless: true
{{- end }}
{{- end }}
{{- end -}}
