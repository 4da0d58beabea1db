// Package prometheus exports a channel's [channel.Stats] as Prometheus metrics.
//
// A scrape makes one call of Stats, so its figures agree with each other and with
// walinspect. Nothing is counted on the paths that put and take.
//
// docs/prometheus.md lists the metrics, and alerts.yml has rules to start from.
package prometheus
