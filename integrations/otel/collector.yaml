# OTLP in, OTLP out, and a durable queue between them.
#   QUEUE_DIR=/var/lib/otelcol BACKEND=https://backend:4318 otelcol-walchan --config collector.yaml
extensions:
  walchan_storage:
    directory: ${env:QUEUE_DIR}
    max_size: 10737418240 # 10 GiB for each signal

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN:-127.0.0.1:4318}

exporters:
  otlp_http:
    endpoint: ${env:BACKEND}
    sending_queue:
      storage: walchan_storage
      queue_size: 10000000 # requests; the default is 1000
    retry_on_failure:
      max_elapsed_time: 0 # by default a request is dropped after five minutes

# There is no batch processor: it would accept records and keep them in memory.
# To batch, use sending_queue::batch, which reads from the queue.
service:
  extensions: [walchan_storage]
  pipelines:
    logs:
      receivers: [otlp]
      exporters: [otlp_http]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http]
    traces:
      receivers: [otlp]
      exporters: [otlp_http]
