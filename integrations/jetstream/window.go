package jetstream

import (
	"context"
	"errors"
	"log/slog"

	"github.com/walchan/walchan/channel"
)

// The window is refilled only while it is below these, and then by one batch.
const (
	maxPending      = 8192
	maxPendingBytes = 8 << 20
	takeLimit       = 512
)

// entry is an event that is taken, and not known to be in the stream.
type entry struct {
	batch *channel.Batch
	index int
	// sent is true if this relay, or one that died, may have published it.
	sent bool
	// alone is true if a batch failed at it. Only a publish by itself gets a verdict
	// that is surely about this event.
	alone bool
}

func (e *entry) event() *channel.Event { return &e.batch.Events[e.index] }

// held is false once an operator has acknowledged the event or sought elsewhere,
// or it was dropped.
func (e *entry) held() (bool, error) { return e.batch.Holds(*e.event()) }

// window is the consumer's oldest unacknowledged events, in order.
type window struct {
	consumer *channel.Consumer
	log      *slog.Logger
	entries  []entry
	bytes    int64

	// An earlier relay may have had a window's worth of the events below this in flight.
	inheritedBelow uint64
	inherited      int
}

func newWindow(consumer *channel.Consumer, log *slog.Logger) *window {
	return &window{consumer: consumer, log: log, inheritedBelow: consumer.Channel().Stats().Next, inherited: maxPending + takeLimit}
}

// canGrow reports whether there is room for more events, and any are waiting.
func (w *window) canGrow() bool {
	return len(w.entries) < maxPending && w.bytes < maxPendingBytes && w.consumer.Available() > 0
}

// grow waits for a batch and adds it, or else logs a gap.
func (w *window) grow(ctx context.Context) error {
	batch, err := w.consumer.Take(ctx, takeLimit)
	if gap, ok := errors.AsType[*channel.GapError](err); ok {
		w.log.Error("events lost to damage", "from", gap.From, "to", gap.To)
		return nil
	} else if err != nil {
		return err
	}
	for i := range batch.Events {
		e := &batch.Events[i]
		w.entries = append(w.entries, entry{batch: batch, index: i, sent: w.inherited > 0 && e.Offset < w.inheritedBelow})
		w.bytes, w.inherited = w.bytes+e.Size(), max(w.inherited-1, 0)
	}
	return nil
}

// settle acknowledges the first n entries, and removes them.
func (w *window) settle(n int) error {
	for n > 0 {
		first := w.entries[0]
		events := first.batch.Events[first.index:]
		events = events[:min(len(events), n)]
		if err := first.batch.AckEvents(events...); err != nil && !errors.Is(err, channel.ErrFenced) {
			return err
		}
		for i := range events {
			w.bytes -= events[i].Size()
		}
		clear(w.entries[:len(events)])
		w.entries, n = w.entries[len(events):], n-len(events)
	}
	return nil
}

// abandon gives back all that is left.
func (w *window) abandon() {
	for i, e := range w.entries {
		if i == 0 || e.index == 0 {
			_ = e.batch.Nack() // it fails only if the batch has nothing left to give back
		}
	}
}
