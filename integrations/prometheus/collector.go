package prometheus

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/walchan/walchan/channel"
)

// NewCollector returns a collector whose metrics have name as their "channel" label.
// Those of several channels can share a registry if their names differ. It yields
// nothing once the channel is closed; unregister it before registering a successor.
func NewCollector(name string, ch *channel.Channel) prometheus.Collector {
	labels := prometheus.Labels{"channel": name}
	describe := func(metric, help string, variable ...string) *prometheus.Desc {
		return prometheus.NewDesc("walchan_"+metric, help, variable, labels)
	}
	return &collector{
		ch:        ch,
		channel:   newFamily(channelMetrics, describe),
		consumers: newFamily(consumerMetrics, describe, "consumer"),
		views:     newFamily(viewMetrics, describe, "view"),
		holder:    describe("oldest_segment_holder", "1 for what keeps the oldest segment from being reclaimed.", "holder", "consumer"),
	}
}

type collector struct {
	ch        *channel.Channel
	channel   family[channel.Stats]
	consumers family[channel.ConsumerStats]
	views     family[channel.ViewStats]
	holder    *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.channel.describe(out)
	c.consumers.describe(out)
	c.views.describe(out)
	out <- c.holder
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	select {
	case <-c.ch.Done():
		return // its last figures would pass for present ones
	default:
	}
	stats := c.ch.Stats()
	c.channel.collect(out, &stats)
	for _, consumer := range stats.Consumers {
		c.consumers.collect(out, &consumer, consumer.Name)
	}
	for _, view := range stats.Views {
		c.views.collect(out, &view, view.Name)
	}
	out <- sample(c.holder, prometheus.GaugeValue, 1, string(stats.Holder), stats.HolderName)
}

// family is the metrics that come from one kind of statistics.
type family[S any] struct {
	metrics []metric[S]
	descs   []*prometheus.Desc
}

func newFamily[S any](metrics []metric[S], describe func(string, string, ...string) *prometheus.Desc, labels ...string) family[S] {
	f := family[S]{metrics: metrics}
	for _, m := range metrics {
		f.descs = append(f.descs, describe(m.name, m.help, labels...))
	}
	return f
}

func (f family[S]) describe(out chan<- *prometheus.Desc) {
	for _, desc := range f.descs {
		out <- desc
	}
}

func (f family[S]) collect(out chan<- prometheus.Metric, stats *S, labels ...string) {
	for i, m := range f.metrics {
		if value := m.value(stats); value != absent {
			out <- sample(f.descs[i], m.kind(), value, labels...)
		}
	}
}

// sample reports a bad label to the scraper, and does not panic in the host.
func sample(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) prometheus.Metric {
	m, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}
