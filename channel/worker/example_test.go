package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func temporaryChannel() (ch *channel.Channel, remove func()) {
	dir := must(os.MkdirTemp("", "walchan"))
	ch = must(channel.Open(dir, channel.Options{}))
	return ch, func() {
		if err := errors.Join(ch.Close(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleRun() {
	ctx := context.Background()
	orders, remove := temporaryChannel()
	defer remove()
	dead, remove := temporaryChannel()
	defer remove()

	for _, step := range []string{"placed", "paid", "teleported", "shipped"} {
		must(orders.Put(ctx, channel.Event{Key: []byte("order-7"), Body: []byte(step)}))
	}
	_ = orders.Seal(ctx) // so that Run returns once all is handled

	handle := func(_ context.Context, e channel.Event) error {
		switch step := string(e.Body); {
		case step == "paid" && e.Attempt == 1:
			return errors.New("the bank is busy")
		case step == "teleported":
			return worker.Permanent(errors.New("no such step"))
		}
		fmt.Printf("%s %s, at attempt %d\n", e.Key, e.Body, e.Attempt)
		return nil
	}
	consumer := must(orders.Consumer("billing", channel.ConsumerOptions{}))
	err := worker.Run(ctx, consumer, handle, worker.Options{Workers: 8, DeadLetters: dead, Logger: slog.New(slog.DiscardHandler)})
	fmt.Println("Run:", err)

	letter := must(dead.Event(0))
	fmt.Printf("dead letter: %s (%s)\n", letter.Body, letter.Headers[0].Value)
	// Output:
	// order-7 placed, at attempt 1
	// order-7 paid, at attempt 2
	// order-7 shipped, at attempt 1
	// Run: <nil>
	// dead letter: teleported (no such step)
}

// Each request puts its reply exactly once, wherever the process is killed.
func ExampleUpdate() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ch, remove := temporaryChannel()
	defer remove()
	must(ch.Put(ctx, channel.Event{Body: []byte("ping")}))

	handle := func(ctx context.Context, e channel.Event) error {
		fmt.Printf("%d: %s\n", e.Offset, e.Body)
		if string(e.Body) != "ping" {
			cancel()
			return nil
		}
		return worker.Update(ctx, func(tx *channel.Tx) error {
			return tx.Put(channel.Event{Body: []byte("pong")})
		})
	}
	fmt.Println(worker.Run(ctx, must(ch.Consumer("echo", channel.ConsumerOptions{})), handle, worker.Options{}))
	// Output:
	// 0: ping
	// 1: pong
	// context canceled
}
