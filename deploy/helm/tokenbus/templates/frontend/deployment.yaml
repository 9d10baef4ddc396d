{{- $frontend := .Values.frontend }}
{{- $metadata := include "tokenbus.metadata" (list . "frontend" "-frontend") }}
{{- $selector := include "tokenbus.selector" (list . "frontend") }}
{{- $keys := include "tokenbus.keysSecret" . }}
{{- /* An empty host is IPv4 and IPv6. With "::", the first release's image would serve no IPv4. */}}
{{- $options := dict "host" "" "port" 8000 "admin-host" "" "admin-port" 9000 }}
{{- $_ := set $options "drain-seconds" $frontend.drainSeconds }}
{{- $_ := set $options "lame-duck-seconds" $frontend.lameDuckSeconds }}
{{- if $keys }}{{ $_ := set $options "api-keys" "/etc/tokenbus/keys/keys.toml" }}{{ end }}
{{- if $frontend.requestTemplate }}{{ $_ := set $options "request-template" "/etc/tokenbus/config/request-template.json" }}{{ end }}
{{- if $frontend.routes }}{{ $_ := set $options "routes" "/etc/tokenbus/routes/routes.toml" }}{{ end }}
{{- include "tokenbus.overlay" (list $options $frontend.options) }}
{{- $expected := list }}
{{- range include "tokenbus.workers" . | fromJsonArray }}{{ $expected = concat $expected .names }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata | nindent 2 }}
{{ include "tokenbus.scaledSpec" (list . "apps/v1" "Deployment" (print (include "tokenbus.fullname" .) "-frontend") $frontend) }}
  # Load balancers get as long to find a new pod as to forget an old one.
  minReadySeconds: {{ int $frontend.lameDuckSeconds }}
  progressDeadlineSeconds: {{ add $frontend.drainSeconds 600 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata: {{- include "tokenbus.podMetadata" (list $frontend $selector (toJson $frontend.requestTemplate)) | nindent 6 }}
    spec:
      {{- include "tokenbus.podSpec" (list . $frontend $selector) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $frontend.drainSeconds 10 }}
      containers:
        - name: frontend
          {{- include "tokenbus.container" (list . $frontend) | nindent 10 }}
          args:
            - frontend
            {{- range uniq $expected | sortAlpha }}
            - {{ print "--expect-model=" . | toJson }}
            {{- end }}
            {{- include "tokenbus.flags" $options | trim | nindent 12 }}
          env:
            {{- include "tokenbus.env" (list (include "tokenbus.natsVariables" . | fromYaml) $frontend.env) | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: admin, containerPort: 9000}
          startupProbe:
            httpGet: {path: /health, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          volumeMounts:
            {{- include "tokenbus.mounts" (list . $frontend) | nindent 12 }}
            {{- if $keys }}
            # A whole folder, because Kubernetes never updates a file that is mounted by subPath.
            - {name: keys, mountPath: /etc/tokenbus/keys, readOnly: true}
            {{- end }}
            {{- if $frontend.requestTemplate }}
            - {name: config, mountPath: /etc/tokenbus/config, readOnly: true}
            {{- end }}
            {{- if $frontend.routes }}
            - {name: routes, mountPath: /etc/tokenbus/routes, readOnly: true}
            {{- end }}
      volumes:
        {{- include "tokenbus.volumes" (list . $frontend) | nindent 8 }}
        {{- if $keys }}
        - name: keys
          secret:
            secretName: {{ quote $keys }}
            items:
              - {key: {{ quote .Values.apiKeys.existingSecret.key }}, path: keys.toml}
        {{- end }}
        {{- if $frontend.requestTemplate }}
        - {name: config, configMap: {name: {{ include "tokenbus.fullname" . }}-frontend}}
        {{- end }}
        {{- if $frontend.routes }}
        - {name: routes, configMap: {name: {{ include "tokenbus.fullname" . }}-routes}}
        {{- end }}
---
{{ include "tokenbus.disruptionBudget" (list $frontend $metadata $selector) }}
