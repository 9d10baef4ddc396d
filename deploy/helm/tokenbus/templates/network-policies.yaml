{{/* (list $ COMPONENT): a policy, up to its list of rules. */}}
{{- define "tokenbus.policyFor" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tokenbus.metadata" (append . (print "-" (last .))) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tokenbus.selector" . | nindent 6 }}
  policyTypes: [Ingress]
{{- end -}}

{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{ include "tokenbus.policyFor" (list . "frontend") }}
  ingress:
    - ports: [{port: 8000}]
      {{- with $policy.apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 9000}]
      {{- with $policy.adminFrom }}
      from: {{ toJson . }}
      {{- end }}
---
{{ include "tokenbus.policyFor" (list . "worker") }}
  # vLLM opens ports of its own, which have no authentication.
  ingress:
    - ports: [{port: 9000}]
      {{- with $policy.adminFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- $pools := include "tokenbus.workers" . | fromJsonArray }}
{{- range $pool := $pools }}
{{- if or .role (eq .kind "LeaderWorkerSet") }}
{{- $group := include "tokenbus.groupSelector" (list $ .deployment) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tokenbus.metadata" (list $ "worker" .deployment) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- $group | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq .kind "LeaderWorkerSet" }}
    # An engine's ranks meet on ports that they choose.
    - from:
        - podSelector:
            matchLabels: {{- $group | nindent 14 }}
    {{- end }}
    {{- if .role }}
    # So does UCX, which carries the KV cache. A request may pair the pools of two entries that share an alias.
    - ports: [{protocol: TCP}]
      from:
        {{- range $pools }}
        {{- if and .role (ne .role $pool.role) (eq .model $pool.model) }}
        - podSelector:
            matchLabels: {{- include "tokenbus.groupSelector" (list $ .deployment) | nindent 14 }}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- if not .Values.nats.external.url }}
---
{{ include "tokenbus.policyFor" (list . "nats") }}
  ingress:
    - ports: [{port: 4222}]
      from:
        {{- range list "frontend" "worker" }}
        - podSelector:
            matchLabels: {{- include "tokenbus.selector" (list $ .) | nindent 14 }}
        {{- end }}
        {{- range $policy.extraNatsFrom }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels: {{- include "tokenbus.selector" (list . "nats") | nindent 14 }}
{{- end }}
{{- end }}
