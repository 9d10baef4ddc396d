{{/* (list WORKER COMPONENT): a worker's arguments. */}}
{{- define "tokenbus.workerArguments" -}}
{{- $group := include "tokenbus.groupOptions" . | fromYaml -}}
{{- with first . -}}
{{- $options := dict "admin-host" "" "admin-port" 9000 "drain-seconds" .drainSeconds -}}
{{- range list .options (include "tokenbus.ranks" . | fromJson).sizes $group -}}
  {{- include "tokenbus.overlay" (list $options .) -}}
{{- end -}}
{{- with .role }}{{ $_ := set $options "role" . }}{{ end -}}
{{- if .chatTemplate }}{{ $_ := set $options "chat-template" "/etc/tokenbus/config/chat-template.jinja" }}{{ end -}}
- worker
- {{ print "--model=" .model | toJson }}
{{- range .names }}
- {{ print "--served-model-name=" . | toJson }}
{{- end }}
{{- include "tokenbus.flags" $options }}
{{- end }}
{{- end -}}

{{/* YAML: a worker's variables. */}}
{{- define "tokenbus.workerVariables" -}}
HF_HOME: /models
# vLLM, Triton and FlashInfer compile into the home folder, and the image is read-only.
HOME: /tmp
# torch asks for the user's name, and fails if the uid has none.
USER: tokenbus
{{- if .Values.huggingFace.tokenSecret.name }}
HF_TOKEN: {valueFrom: {secretKeyRef: {{ toJson .Values.huggingFace.tokenSecret }}}}
{{- end }}
{{- end -}}

{{/* YAML: vLLM's image asks NVIDIA's runtime for all of a node's GPUs, unless the device plugin names some. */}}
{{- define "tokenbus.gpuVariables" -}}
{{- if not .gpus }}NVIDIA_VISIBLE_DEVICES: void{{ end -}}
{{- end -}}

{{/* YAML: where the other pool reaches this pod's KV cache. vLLM's default is localhost. */}}
{{- define "tokenbus.transferVariables" -}}
{{- if .role }}VLLM_NIXL_SIDE_CHANNEL_HOST: {valueFrom: {fieldRef: {fieldPath: status.podIP}}}{{ end -}}
{{- end -}}

{{/* The source of the volume at /models. */}}
{{- define "tokenbus.modelCache" -}}
{{- $cache := .Values.modelCache -}}
{{- if $cache.hostPath -}}
hostPath: {path: {{ quote $cache.hostPath }}, type: Directory}
{{- else if or $cache.existingClaim $cache.newClaim.enabled -}}
persistentVolumeClaim: {claimName: {{ $cache.existingClaim | default (print (include "tokenbus.fullname" .) "-models") | quote }}}
{{- else -}}
emptyDir: {}
{{- end -}}
{{- end -}}
