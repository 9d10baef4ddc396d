{{- range include "tokenbus.workers" . | fromJsonArray }}
{{- $metadata := include "tokenbus.metadata" (list $ "worker" .deployment) }}
{{- $selector := include "tokenbus.selector" (list $ "worker" .deployment) }}
{{- $order := ternary "{maxSurge: 1, maxUnavailable: 0}" "{maxSurge: 0, maxUnavailable: 1}" (eq .rollout "surge") }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata: {{- $metadata | nindent 2 }}
{{ include "tokenbus.scaledSpec" (list $ .apiVersion .kind .deployment .) }}
{{- if eq .kind "Deployment" }}
  # For the old worker to leave its GPUs, the image to be pulled, and the model to load.
  progressDeadlineSeconds: {{ add (include "tokenbus.workerGrace" .) 900 .loadTimeoutSeconds }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {{ $order }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "tokenbus.workerPod" (list $ . "worker") | nindent 4 }}
{{- else }}
{{- $selector = include "tokenbus.groupSelector" (list $ .deployment) }}
  # The leader is not ready until its followers have joined.
  startupPolicy: LeaderCreated
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdateConfiguration: {{ $order }}
  leaderWorkerTemplate:
    size: {{ int .nodes }}
    # A rank cannot join an engine that is already running.
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate: {{- include "tokenbus.workerPod" (list $ . "worker") | nindent 6 }}
    workerTemplate: {{- include "tokenbus.workerPod" (list $ . "follower") | nindent 6 }}
{{- end }}
{{- with .chatTemplate }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- $metadata | nindent 2 }}
data:
  chat-template.jinja: {{ toJson . }}
{{- end }}
---
{{ include "tokenbus.disruptionBudget" (list . $metadata $selector) }}
{{- end }}
