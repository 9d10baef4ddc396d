# For `promtool test rules`. Each case has series that should fire beside series that should not.
rule_files: [../../deploy/helm/tokenbus/files/alerts.yml]
tests:
  - name: a model without workers fires only if it is asked for
    interval: 1m
    input_series:
      - {series: 'tokenbus_workers{model="wanted"}', values: 0x20}
      - {series: 'tokenbus_queued_requests{model="wanted"}', values: 3x20}
      - {series: 'tokenbus_workers{model="refusing"}', values: 0x20}
      - {series: 'tokenbus_queued_requests{model="refusing"}', values: 0x20}
      - {series: 'tokenbus_refusals_total{model="refusing", cause="no_worker"}', values: 0+1x20}
      - {series: 'tokenbus_workers{model="retired"}', values: 0x20}
      - {series: 'tokenbus_queued_requests{model="retired"}', values: 0x20}
      - {series: 'tokenbus_workers{model="busy"}', values: 2x20}
      - {series: 'tokenbus_queued_requests{model="busy"}', values: 9x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: TokenbusModelHasNoWorker}
      - eval_time: 10m
        alertname: TokenbusModelHasNoWorker
        exp_alerts:
          - exp_labels: {model: wanted, severity: critical}
            exp_annotations: {summary: "Clients ask for wanted, and no worker serves it."}
          - exp_labels: {model: refusing, severity: critical}
            exp_annotations: {summary: "Clients ask for refusing, and no worker serves it."}
  - name: failures and overload fire, and clients' mistakes do not
    interval: 1m
    input_series:
      - {series: 'tokenbus_requests_total{model="a", outcome="completed"}', values: 0+90x20}
      - {series: 'tokenbus_requests_total{model="a", outcome="failed"}', values: 0+10x20}
      - {series: 'tokenbus_requests_total{model="b", outcome="completed"}', values: 0+50x20}
      - {series: 'tokenbus_requests_total{model="b", outcome="refused"}', values: 0+50x20}
      - {series: 'tokenbus_refusals_total{model="b", cause="invalid_request"}', values: 0+30x20}
      - {series: 'tokenbus_refusals_total{model="b", cause="overloaded"}', values: 0+20x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TokenbusRequestsFail
        exp_alerts:
          - exp_labels: {model: a, severity: critical}
            exp_annotations: {summary: 10% of the requests for a fail.}
      - eval_time: 15m
        alertname: TokenbusOverloaded
        exp_alerts:
          - exp_labels: {model: b, severity: warning}
            exp_annotations: {summary: 20% of the requests for b find no room.}
  - name: an upgrade and one lost worker are quiet, and steady loss is not
    interval: 1m
    input_series:
      - {series: 'tokenbus_failovers_total{model="upgraded", cause="handed_over"}', values: 0+9x30}
      - {series: 'tokenbus_failovers_total{model="once", cause="worker_gone"}', values: 0x17 99x12}
      - {series: 'tokenbus_failovers_total{model="lossy", cause="message_lost"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: TokenbusFailoversRecur
        exp_alerts:
          - exp_labels: {model: lossy, severity: warning}
            exp_annotations: {summary: Requests for lossy keep losing their worker or their messages.}
  - name: slow first tokens
    interval: 1m
    input_series:
      - {series: 'tokenbus_time_to_first_token_seconds_bucket{model="slow", le="10.0"}', values: 0+90x20}
      - {series: 'tokenbus_time_to_first_token_seconds_bucket{model="slow", le="20.0"}', values: 0+100x20}
      - {series: 'tokenbus_time_to_first_token_seconds_bucket{model="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'tokenbus_time_to_first_token_seconds_bucket{model="fast", le="10.0"}', values: 0+99x20}
      - {series: 'tokenbus_time_to_first_token_seconds_bucket{model="fast", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TokenbusSlowFirstToken
        exp_alerts:
          - exp_labels: {model: slow, severity: warning}
            exp_annotations: {summary: One request in twenty waits over 10 s for its first token from slow.}
  - name: a lost bus and lost records name their process
    interval: 1m
    input_series:
      - {series: 'tokenbus_bus_connected{instance="cut"}', values: 1 0x9}
      - {series: 'tokenbus_bus_connected{instance="blip"}', values: 1x4 0 1x4}
      - {series: 'tokenbus_usage_records_lost_total{instance="cut"}', values: 0x3 1x6}
      - {series: 'tokenbus_usage_records_lost_total{instance="blip"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: TokenbusBusDisconnected
        exp_alerts:
          - exp_labels: {instance: cut, severity: critical}
            exp_annotations: {summary: cut has no connection to NATS.}
      - eval_time: 5m
        alertname: TokenbusUsageRecordsLost
        exp_alerts:
          - exp_labels: {instance: cut, severity: critical}
            exp_annotations: {summary: cut has dropped usage records.}
  - name: a key file that stays rejected is reported, and one that is mended at once is not
    interval: 1m
    input_series:
      - {series: 'tokenbus_key_file_rejected{instance="typo"}', values: 0 1x9}
      - {series: 'tokenbus_key_file_rejected{instance="mended"}', values: 0x4 1 0x4}
    alert_rule_test:
      - eval_time: 5m
        alertname: TokenbusKeyFileRejected
        exp_alerts:
          - exp_labels: {instance: typo, severity: critical}
            exp_annotations: {summary: typo has a key file with a mistake. Run `tokenbus keys check`.}
