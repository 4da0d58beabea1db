# Merged over ../collector.yaml: quick retries, no fixed port, and errors on stdout.
exporters:
  otlp_http:
    retry_on_failure:
      initial_interval: 100ms
      max_interval: 500ms

service:
  telemetry:
    metrics:
      level: none
    logs:
      level: error
      output_paths: [stdout]
