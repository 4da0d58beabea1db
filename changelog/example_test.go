package changelog_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// Counting a batch and acknowledging it are one commit, so no crash counts it twice.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer func() { check(os.RemoveAll(dir)) }()
	ch := must(channel.Open(dir, channel.Options{}))
	defer func() { check(ch.Close()) }()
	counts := must(changelog.OpenTable(ch, "counts"))

	must(ch.Put(ctx, channel.Event{Key: []byte("warn")}, channel.Event{Key: []byte("info")}, channel.Event{Key: []byte("warn")}))
	batch := must(must(ch.Consumer("counter", channel.ConsumerOptions{})).Take(ctx, 100))
	check(ch.Update(ctx, func(tx *channel.Tx) error {
		for _, e := range batch.Events {
			n := 0
			if old, ok := counts.GetTx(tx, e.Key); ok {
				n = must(strconv.Atoi(string(old)))
			}
			check(counts.Set(tx, e.Key, []byte(strconv.Itoa(n+1))))
		}
		return tx.Ack(batch)
	}))

	for key, value := range counts.Range(nil, nil) {
		fmt.Printf("%s: %s\n", key, value)
	}
	for change, err := range counts.Changes(ctx, 1) {
		check(err)
		fmt.Printf("version %d set %s to %s\n", change.Version, change.Key, change.Value)
	}
	// Output:
	// info: 1
	// warn: 2
	// version 2 set info to 1
	// version 3 set warn to 2
}
