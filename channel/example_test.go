package channel_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/walchan/walchan/channel"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// scratchChannel opens a channel in a temporary directory, and puts some events.
func scratchChannel(opts channel.Options, bodies ...string) (ch *channel.Channel, remove func()) {
	dir, err := os.MkdirTemp("", "channel")
	check(err)
	ch, err = channel.Open(dir, opts)
	check(err)
	for _, body := range bodies {
		_, err := ch.Put(context.Background(), channel.Event{Body: []byte(body)})
		check(err)
	}
	return ch, func() { check(errors.Join(ch.Close(), os.RemoveAll(dir))) }
}

func Example() {
	dir, err := os.MkdirTemp("", "channel")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	check(ship(context.Background(), dir))
	// Output: 0 hello
}

// ship is the README's example.
func ship(ctx context.Context, dir string) error {
	ch, err := channel.Open(dir, channel.Options{MaxBytes: 1 << 30})
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()

	// Put returns once the event survives a power cut.
	if _, err := ch.Put(ctx, channel.Event{Body: []byte("hello")}); err != nil {
		return err
	}

	shipper, err := ch.Consumer("shipper", channel.ConsumerOptions{})
	if err != nil {
		return err
	}
	batch, err := shipper.Take(ctx, 500) // waits for at least one event
	if err != nil {
		return err
	}
	for _, e := range batch.Events {
		fmt.Printf("%d %s\n", e.Offset, e.Body)
	}
	return batch.Ack() // until then, a crash brings the events back
}

func ExampleChannel_Update() {
	ch, remove := scratchChannel(channel.Options{}, "quiet")
	defer remove()
	c, err := ch.Consumer("shouter", channel.ConsumerOptions{})
	check(err)
	batch, err := c.Take(ctx, 1)
	check(err)

	// No crash can leave the input acknowledged without the output, or the reverse.
	check(ch.Update(ctx, func(tx *channel.Tx) error {
		return errors.Join(tx.Ack(batch), tx.Put(channel.Event{Body: bytes.ToUpper(batch.Events[0].Body)}))
	}))

	batch, err = c.Take(ctx, 1)
	check(err)
	fmt.Printf("%s\n", batch.Events[0].Body)
	// Output: QUIET
}

func ExampleChannel_PutAsync() {
	ch, remove := scratchChannel(channel.Options{AsyncDelay: 5 * time.Millisecond, AsyncCount: 500})
	defer remove()

	var last channel.Commit
	for i := range 1000 {
		var err error
		last, err = ch.PutAsync(ctx, channel.Event{Body: fmt.Append(nil, i)})
		check(err)
	}
	check(last.Wait(ctx)) // commits complete in order
	fmt.Println(last.First, ch.Stats().Depth)
	// Output: 999 1000
}

func ExampleConsumer_Borrow() {
	ch, remove := scratchChannel(channel.Options{}, "a", "b")
	defer remove()
	c, err := ch.Consumer("printer", channel.ConsumerOptions{})
	check(err)

	check(c.Borrow(ctx, 100, func(batch *channel.Batch) error {
		for _, e := range batch.Events {
			fmt.Printf("%s\n", e.Body) // valid only in this function
		}
		return batch.Ack()
	}))
	// Output:
	// a
	// b
}

func ExampleOptions_capacity() {
	ch, remove := scratchChannel(channel.Options{MaxEvents: 2, WhenFull: channel.Fail}, "a", "b")
	defer remove()
	_, err := ch.Put(ctx, channel.Event{Body: []byte("c")})
	fmt.Println("full:", errors.Is(err, channel.ErrFull))

	check(ch.SetLimits(ctx, channel.Limits{MaxEvents: channel.Off}))
	offset, err := ch.Put(ctx, channel.Event{Body: []byte("c")})
	check(err)
	fmt.Println("stored at", offset)
	// Output:
	// full: true
	// stored at 2
}

func ExampleConsumer_Seek() {
	ch, remove := scratchChannel(channel.Options{RetainAge: 24 * time.Hour}, "a", "b", "c")
	defer remove()
	c, err := ch.Consumer("late", channel.ConsumerOptions{Start: channel.AtUpcoming()})
	check(err)
	fmt.Println(c.Available())

	check(c.Seek(ctx, channel.AtTime(time.Now().Add(-time.Hour))))
	fmt.Println(c.Available())
	// Output:
	// 0
	// 3
}

func ExampleChannel_Events() {
	ch, remove := scratchChannel(channel.Options{}, "a", "b", "c")
	defer remove()

	for e, err := range ch.Events(ctx, channel.AtOffset(1)) {
		check(err)
		fmt.Printf("%d %s\n", e.Offset, e.Body)
	}
	// Output:
	// 1 b
	// 2 c
}

func ExampleChannel_Listen() {
	ch, remove := scratchChannel(channel.Options{}, "a", "b")
	defer remove()
	c, err := ch.Consumer("shipper", channel.ConsumerOptions{})
	check(err)

	synced := make(chan channel.OffsetsSynced, 1)
	stop, err := ch.Listen(func(n channel.Notice) {
		if offsets, ok := n.(channel.OffsetsSynced); ok {
			synced <- offsets
		}
	})
	check(err)
	defer stop()

	check(c.AckRange(0, 2))
	fmt.Printf("%+v\n", <-synced)
	// Output: {Consumer:shipper Offset:2}
}

func ExampleChannel_Seal() {
	ch, remove := scratchChannel(channel.Options{}, "the last")
	defer remove()
	check(ch.Seal(ctx))
	c, err := ch.Consumer("finisher", channel.ConsumerOptions{})
	check(err)

	for {
		batch, err := c.Take(ctx, 100)
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Printf("%s\n", batch.Events[0].Body)
		check(batch.Ack())
	}
	// Output: the last
}

func ExampleOptions_compressionAndEncryption() {
	key := channel.Key{ID: 1} // keep it somewhere other than the channel's directory
	_, _ = rand.Read(key.Secret[:])
	ch, remove := scratchChannel(channel.Options{Codec: channel.Zstd, Keys: []channel.Key{key}}, "secret")
	defer remove()

	e, err := ch.Event(0)
	check(err)
	fmt.Printf("%s\n", e.Body)

	keyless, err := channel.Open(ch.Dir(), channel.Options{ReadOnly: true})
	check(err)
	_, err = keyless.Event(0)
	missing, _ := errors.AsType[*channel.KeyError](err)
	fmt.Println("needs key", missing.ID)
	check(keyless.Close())
	// Output:
	// secret
	// needs key 1
}
