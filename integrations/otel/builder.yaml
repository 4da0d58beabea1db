# From this directory:
#   go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder.yaml
dist:
  name: otelcol-walchan
  description: An OpenTelemetry Collector with a walchan queue
  output_path: ./_build

extensions:
  - gomod: github.com/walchan/walchan/integrations/otel v0.1.0

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0

# These build against this checkout, and are relative to output_path. Leave them
# out to use the release.
replaces:
  - github.com/walchan/walchan => ../../..
  - github.com/walchan/walchan/integrations/otel => ../
