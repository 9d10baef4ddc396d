# Prometheus alert rules. Grouping by `namespace` keeps Kubernetes installs apart, and is harmless elsewhere.
groups:
  - name: tokenbus
    rules:
      - alert: TokenbusModelHasNoWorker
        # Only with demand, so a model that was retired or scaled to zero stays quiet.
        expr: |
          max by (namespace, model) (tokenbus_workers) == 0
          and (
            sum by (namespace, model) (tokenbus_queued_requests) > 0
            or sum by (namespace, model) (rate(tokenbus_refusals_total{cause="no_worker"}[5m])) > 0
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Clients ask for {{ $labels.model }}, and no worker serves it.
      - alert: TokenbusBusDisconnected
        expr: tokenbus_bus_connected == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no connection to NATS."
      - alert: TokenbusRequestsFail
        expr: |
          sum by (namespace, model) (rate(tokenbus_requests_total{outcome="failed"}[5m]))
          / sum by (namespace, model) (rate(tokenbus_requests_total{outcome=~"completed|failed"}[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} fail."
      - alert: TokenbusOverloaded
        expr: |
          sum by (namespace, model) (rate(tokenbus_refusals_total{cause="overloaded"}[5m]))
          / sum by (namespace, model) (rate(tokenbus_requests_total[5m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} find no room."
      - alert: TokenbusSlowFirstToken
        expr: |
          histogram_quantile(
            0.95, sum by (namespace, model, le) (rate(tokenbus_time_to_first_token_seconds_bucket[5m]))
          ) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One request in twenty waits over 10 s for its first token from {{ $labels.model }}.
      - alert: TokenbusFailoversRecur
        # A hand-over is what a rolling upgrade should cause. One lost worker ends before the `for` does.
        expr: sum by (namespace, model) (rate(tokenbus_failovers_total{cause!="handed_over"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Requests for {{ $labels.model }} keep losing their worker or their messages.
      - alert: TokenbusUsageLogFails
        expr: rate(tokenbus_usage_write_errors_total[5m]) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write its usage log, and holds the records in memory."
      - alert: TokenbusUsageRecordsLost
        expr: increase(tokenbus_usage_records_lost_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has dropped usage records."
      - alert: TokenbusKeyFileRejected
        expr: tokenbus_key_file_rejected == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has a key file with a mistake. Run `tokenbus keys check`."
      - alert: TokenbusRoutesFileRejected
        expr: tokenbus_routes_file_rejected == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a routes file with a mistake, and keeps the last good routes."
      - alert: TokenbusSpendingNotSaved
        expr: tokenbus_spending_unsaved_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot save what keys have spent, and would forget it at a restart."
      - alert: TokenbusEnginePreempts
        expr: sum by (namespace, instance) (rate(vllm:num_preemptions_total[5m])) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: vLLM on {{ $labels.instance }} is short of KV cache, and computes requests again.
