{{- $route := .Values.httpRoute | default dict }}
{{- if $route.enabled }}
{{- $name := include "tokenbus.fullname" . }}
{{- $annotations := dict }}
{{- include "tokenbus.overlay" (list $annotations $route.annotations) }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "tokenbus.metadata" (list . "frontend" $name) | nindent 2 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  {{- with $route.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /}
      backendRefs:
        - {name: {{ quote $name }}, port: {{ int .Values.frontend.service.port }}}
      {{- with dig "timeout" "0s" $route }}
      timeouts: {request: {{ quote . }}}
      {{- end }}
{{- end }}
