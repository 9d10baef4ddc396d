{{- with .Values.frontend.requestTemplate }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tokenbus.metadata" (list $ "frontend" "-frontend") | nindent 2 }}
data:
  request-template.json: {{ toJson . | toJson }}
{{- end }}
{{- with .Values.frontend.routes }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tokenbus.metadata" (list $ "frontend" "-routes") | nindent 2 }}
data:
  routes.toml: {{ toToml (dict "routes" .) | toJson }}
{{- end }}
{{- if kindIs "string" .Values.apiKeys.content }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "tokenbus.metadata" (list . "frontend" "-api-keys") | nindent 2 }}
data:
  {{ quote .Values.apiKeys.existingSecret.key }}: {{ b64enc .Values.apiKeys.content | quote }}
{{- end }}
