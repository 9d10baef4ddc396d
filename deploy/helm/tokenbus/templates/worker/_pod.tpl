{{/* After the drain, the engine has to stop. */}}
{{- define "tokenbus.workerGrace" }}{{ add .drainSeconds 30 }}{{ end -}}

{{/* (list $ WORKER COMPONENT): a pod's template. A "follower" lends its GPUs to a "worker", and uses no bus. */}}
{{- define "tokenbus.workerPod" -}}
{{- $root := first . -}}
{{- $component := last . -}}
{{- with index . 1 -}}
{{- $selector := include "tokenbus.selector" (list $root $component .deployment) -}}
metadata: {{- include "tokenbus.podMetadata" (list . $selector .chatTemplate) | nindent 2 }}
spec:
  {{- include "tokenbus.podSpec" (list $root . $selector) | nindent 2 }}
  terminationGracePeriodSeconds: {{ include "tokenbus.workerGrace" . }}
  containers:
    - name: worker
      {{- include "tokenbus.container" (list $root .) | nindent 6 }}
      args: {{- include "tokenbus.workerArguments" (list . $component) | nindent 8 }}
      env:
        {{- $variables := include "tokenbus.workerVariables" $root | fromYaml }}
        {{- $bus := ternary (include "tokenbus.natsVariables" $root) "" (eq $component "worker") | fromYaml }}
        {{- $transfer := include "tokenbus.transferVariables" . | fromYaml }}
        {{- include "tokenbus.env" (list $bus $variables $transfer (include "tokenbus.gpuVariables" . | fromYaml) .env) | trim | nindent 8 }}
      ports:
        - {name: admin, containerPort: 9000}
      startupProbe:
        httpGet: {path: /ready, port: admin}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: {{ div (add .loadTimeoutSeconds 4) 5 }}
      volumeMounts:
        {{- include "tokenbus.mounts" (list $root .) | nindent 8 }}
        - {name: models, mountPath: /models}
        - {name: shared-memory, mountPath: /dev/shm}
        {{- if .chatTemplate }}
        - {name: config, mountPath: /etc/tokenbus/config, readOnly: true}
        {{- end }}
  volumes:
    {{- include "tokenbus.volumes" (list $root .) | nindent 4 }}
    - name: models
      {{- include "tokenbus.modelCache" $root | nindent 6 }}
    - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: {{ quote .sharedMemory }}}}
    {{- if .chatTemplate }}
    - {name: config, configMap: {name: {{ .deployment }}}}
    {{- end }}
{{- end }}
{{- end -}}
