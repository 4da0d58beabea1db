package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

// The names of walchan's drivers, which differ in how they take.
const (
	Borrowing = "walchan"
	Copying   = "walchan-take"
)

const consumerName = "bench"

// Walchan returns walchan's drivers. They use the public API alone, with default
// options but for the sync mode and the codec.
func Walchan() []Driver {
	borrowing := Driver{
		Name: Borrowing, Durable: true, NoWait: true, Interval: true, Checksums: true, Codecs: true,
		Open:         func(dir string, spec Spec) (Store, error) { return openQueue(dir, spec) },
		OpenCounters: openTable,
	}
	copying := borrowing
	copying.Name, copying.Reader = Copying, true
	copying.Open = func(dir string, spec Spec) (Store, error) {
		q, err := openQueue(dir, spec)
		return copyingQueue{q}, err
	}
	return []Driver{borrowing, copying}
}

func (s Spec) codec() (codec channel.Codec, err error) {
	if err := codec.UnmarshalText([]byte(cmp.Or(s.Codec, channel.NoCodec.String()))); err != nil {
		return codec, fmt.Errorf("%w: %w", ErrSpec, err)
	}
	return codec, nil
}

func openChannel(dir string, spec Spec, consumers ...string) (*channel.Channel, error) {
	codec, err := spec.codec()
	if err != nil {
		return nil, err
	}
	return channel.Open(dir, channel.Options{SyncInterval: spec.SyncInterval, Codec: codec, Consumers: consumers})
}

type queue struct {
	*channel.Channel
	consumer *channel.Consumer
}

func openQueue(dir string, spec Spec) (*queue, error) {
	ch, err := openChannel(dir, spec, consumerName)
	if err != nil {
		return nil, err
	}
	consumer, err := ch.Consumer(consumerName, channel.ConsumerOptions{})
	return &queue{ch, consumer}, err
}

// Events returns the bodies as events, in buffer if that is long enough.
func Events(buffer []channel.Event, bodies [][]byte) []channel.Event {
	events := slices.Grow(buffer[:0], len(bodies))[:len(bodies)]
	for i, body := range bodies {
		events[i].Body = body
	}
	return events
}

func (q *queue) Producer() Commit {
	var events []channel.Event
	ctx := context.Background()
	return func(bodies [][]byte) error {
		events = Events(events, bodies)
		_, err := q.Put(ctx, events...)
		return err
	}
}

// Consume adds a batch's events, and acknowledges it.
func (t *Tally) Consume(batch *channel.Batch) error {
	for i := range batch.Events {
		t.Add(batch.Events[i].Body)
	}
	return batch.Ack()
}

func (q *queue) Take(ctx context.Context, limit int, tally *Tally) error {
	return q.consumer.Borrow(ctx, limit, tally.Consume)
}

type copyingQueue struct{ *queue }

func (q copyingQueue) Take(ctx context.Context, limit int, tally *Tally) error {
	batch, err := q.consumer.Take(ctx, limit)
	if err != nil {
		return err
	}
	return tally.Consume(batch)
}

type table struct {
	*channel.Channel
	counts *changelog.Table
}

func openTable(dir string, spec Spec) (Counters, error) {
	ch, err := openChannel(dir, spec)
	if err != nil {
		return nil, err
	}
	counts, err := changelog.OpenTable(ch, "counts")
	return table{ch, counts}, err
}

func (t table) Increment(key []byte) error {
	return t.Update(context.Background(), func(tx *channel.Tx) error {
		var value [8]byte
		binary.BigEndian.PutUint64(value[:], counter(t.counts.GetTx(tx, key))+1)
		return t.counts.Set(tx, key, value[:])
	})
}

func (t table) Get(key []byte) (uint64, error) { return counter(t.counts.Get(key)), nil }

func counter(value []byte, present bool) uint64 {
	if !present {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}
