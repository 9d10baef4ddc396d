{{/* (list $ WORKER): PromQL for a pool's requests. The queue alone is empty whenever the workers keep up, however busy. */}}
{{- define "tokenbus.requestsQuery" -}}
{{- $root := first . -}}
{{- $names := list -}}
{{- range (last .).names }}{{ $names = append $names (regexQuoteMeta .) }}{{ end -}}
{{- $service := print (include "tokenbus.fullname" $root) "-admin-frontend" -}}
{{- $labels := printf "{namespace=%q,service=%q,model=~%q}" $root.Release.Namespace $service (join "|" $names) -}}
{{- if eq (get (last .) "role") "prefill" -}}
sum(tokenbus_prefilling_requests{{ $labels }})
{{- else -}}
sum(tokenbus_queued_requests{{ $labels }}) + sum(tokenbus_running_requests{{ $labels }})
{{- /* All flex work counts as one request: it wakes a model and keeps one worker, and adds no others. */ -}}
{{- " " }}+ (sum(tokenbus_queued_flex_requests{{ $labels }}) + sum(tokenbus_running_flex_requests{{ $labels }}) > bool 0 or vector(0))
{{- end -}}
{{- end -}}

{{- range $worker := include "tokenbus.workers" . | fromJsonArray }}
{{- with .autoscaling }}
{{- if .enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "tokenbus.metadata" (list $ "worker" $worker.deployment) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: {{ $worker.apiVersion }}, kind: {{ $worker.kind }}, name: {{ $worker.deployment }}}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  {{- if not .minReplicas }}
  pollingInterval: 10
  # The request that woke a model may give up long before it has loaded.
  cooldownPeriod: {{ max .scaleDownDelaySeconds $worker.loadTimeoutSeconds }}
  {{- end }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ int .scaleDownDelaySeconds }}}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        query: {{ .query | default (include "tokenbus.requestsQuery" (list $ $worker)) | toJson }}
        threshold: {{ int .requestsPerWorker | quote }}
        # Missing metrics must not pass for an idle model.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
{{- end }}
