# Alert rules for proxies that run with --admin. List this file under rule_files.
# The limits on failures, cancellations and TTFT are examples: set your own.
groups:
  - name: tokentape-traffic
    rules:
      - alert: TokentapeProxyDown
        # The second half finds the proxies, whatever their job is called.
        expr: up == 0 and on (job, instance) last_over_time(tokentape_streams_in_flight[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The proxy {{ $labels.instance }} cannot be scraped."
          description: Its clients may get no answer. Point them at the engine to take it out of the path.

      - alert: TokentapeEngineUnreachable
        expr: increase(tokentape_proxy_errors_total{type="upstream_unreachable"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The proxy {{ $labels.instance }} cannot reach its engine, and answers 502."
          description: Its log gives the cause.

      - alert: TokentapeEngineHung
        # A request is counted when it ends, so a hang raises no latency.
        expr: >-
          min_over_time(tokentape_streams_in_flight[5m]) > 0
          unless on (job, instance) rate(tokentape_exchanges_total{outcome="ok"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Requests are open at {{ $labels.instance }}, and none has succeeded for ten minutes."
          description: If one reply or WebSocket may last that long with no other traffic, lengthen this rule's times.

      - alert: TokentapeRequestsFail
        expr: >-
          sum by (job, instance) (rate(tokentape_exchanges_total{outcome!~"ok|cancelled"}[5m]))
          / sum by (job, instance) (rate(tokentape_exchanges_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests at {{ $labels.instance }} fail."
          description: "tokentape report CAPTURE --since 15m lists the errors. A client's own 4xx counts too."

      - alert: TokentapeClientsGiveUp
        expr: >-
          sum by (job, instance) (rate(tokentape_exchanges_total{outcome="cancelled"}[5m]))
          / sum by (job, instance) (rate(tokentape_exchanges_total[5m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests at {{ $labels.instance }} are cancelled."
          description: "tokentape report CAPTURE --since 15m says how long their clients waited."

      - alert: TokentapeSlowFirstToken
        expr: >-
          histogram_quantile(0.99, sum by (job, instance, gen_ai_request_model, le)
          (rate(gen_ai_server_time_to_first_token_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 TTFT of {{ $labels.gen_ai_request_model }} at {{ $labels.instance }} is about {{ $value | humanizeDuration }}."
          description: "tokentape report CAPTURE --since 15m --slowest 10 --sort ttft_ms names the requests."

  - name: tokentape-recording
    rules:
      - alert: TokentapeCaptureFailing
        expr: tokentape_capture_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The proxy {{ $labels.instance }} cannot write its capture."
          description: Clients are still served. Its log gives the cause.

      - alert: TokentapeExchangesDropped
        expr: increase(tokentape_records_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The proxy {{ $labels.instance }} served exchanges that it could not store."
          description: Check its disk and CPU, or raise --buffer.

      - alert: TokentapeSegmentsLostUnshipped
        expr: increase(tokentape_segments_deleted_unshipped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The proxy {{ $labels.instance }} deleted segments that it had not shipped."
          description: Its log says why uploads fail. Raise --max-size or --max-age meanwhile.
