package jetstream_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
)

// BenchmarkAgainstBarePublisher times the relay and nats.go's asynchronous publisher
// in turn, each into a new stream, and reports the medians. The publisher has its
// messages in memory, and keeps the library's default of 4,000 in flight.
func BenchmarkAgainstBarePublisher(b *testing.B) {
	for _, shape := range []struct{ replicas, size, events int }{{1, 139, 100_000}, {3, 139, 100_000}, {3, 4096, 10_000}} {
		b.Run(fmt.Sprintf("replicas=%d/bytes=%d", shape.replicas, shape.size), func(b *testing.B) {
			var cluster natstest.Cluster
			if shape.replicas == 1 {
				cluster = natstest.Cluster{natstest.Start(b, nil)}
			} else {
				cluster = natstest.StartCluster(b)
			}
			admin, body := natstest.Connect(b, cluster.URLs()), make([]byte, shape.size)
			rates := map[string][]float64{}
			measure := func(name string, prepare func(*nats.Conn) (publish func())) {
				admin.SetStream(func(c *js.StreamConfig) { c.Replicas = shape.replicas })
				publish := prepare(connect(b, cluster.Leader().ClientURL()))
				start := time.Now()
				publish()
				rates[name] = append(rates[name], float64(shape.events)/time.Since(start).Seconds())
				if n := admin.Count(); n != shape.events {
					b.Fatalf("%s: the stream has %d messages of %d", name, n, shape.events)
				}
				check(b, admin.DeleteStream(b.Context(), natstest.Stream))
			}
			for b.Loop() {
				measure("bare", func(conn *nats.Conn) func() { return barePublisher(b, conn, body, shape.events, false) })
				measure("bare+ids", func(conn *nats.Conn) func() { return barePublisher(b, conn, body, shape.events, true) })
				measure("relay", func(conn *nats.Conn) func() { return backlogRelay(b, conn, body, shape.events) })
			}
			median := func(name string) float64 { return slices.Sorted(slices.Values(rates[name]))[len(rates[name])/2] }
			for name := range rates {
				b.ReportMetric(median(name), name+"-events/s")
			}
			b.ReportMetric(100*median("relay")/median("bare"), "%-of-bare")
			b.ReportMetric(100*median("relay")/median("bare+ids"), "%-of-bare+ids")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func barePublisher(b *testing.B, conn *nats.Conn, body []byte, n int, withIDs bool) func() {
	publisher, err := js.New(conn)
	check(b, err)
	return func() {
		for i := range n {
			options := []js.PublishOpt{js.WithStallWait(natstest.Patience)}
			if withIDs {
				options = append(options, js.WithMsgID(channel.Event{Offset: uint64(i)}.ID()))
			}
			if _, err := publisher.PublishAsync("events.a", body, options...); err != nil {
				b.Fatal(err)
			}
		}
		<-publisher.PublishAsyncComplete()
	}
}

func backlogRelay(b *testing.B, conn *nats.Conn, body []byte, n int) func() {
	s := newSource(b)
	for range n / 1000 {
		s.put(slices.Repeat([]channel.Event{{Body: body}}, 1000)...)
	}
	return func() {
		check(b, jetstream.Drain(b.Context(), s.consumer, conn, jetstream.Options{Subject: "events.a"}))
	}
}
