package worker_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

// BenchmarkRun drains a backlog of 139-byte events with a handler that does nothing,
// so all of its time is the cost of taking, scheduling and acknowledging.
func BenchmarkRun(b *testing.B) {
	for _, shape := range []struct{ workers, keys int }{{1, 1000}, {8, 1000}, {8, 1}, {64, 1000}} {
		b.Run(fmt.Sprintf("workers=%d/keys=%d", shape.workers, shape.keys), func(b *testing.B) {
			f := setUp(b)
			events := make([]channel.Event, 1000)
			for i, key := range cycle(len(events), shape.keys) {
				events[i] = channel.Event{Key: []byte(key), Body: make([]byte, 139)}
			}
			for left := b.N; left > 0; left -= len(events) {
				_, err := f.ch.PutAsync(b.Context(), events[:min(left, len(events))]...)
				check(b, err)
			}
			check(b, f.ch.Seal(b.Context()))
			b.ReportAllocs()
			b.ResetTimer()
			check(b, f.run(func(context.Context, channel.Event) error { return nil }, worker.Options{Workers: shape.workers}))
			b.StopTimer()
		})
	}
}
