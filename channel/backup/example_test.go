package backup_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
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

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer func() { check(os.RemoveAll(dir)) }()
	ch := must(channel.Open(filepath.Join(dir, "live"), channel.Options{}))
	defer func() { check(ch.Close()) }()

	var stream bytes.Buffer
	must(ch.Put(ctx, channel.Event{Body: []byte("before")}))
	must(backup.Write(ctx, ch, &stream))
	must(ch.Put(ctx, channel.Event{Body: []byte("after")}))

	must(backup.Restore(ctx, &stream, filepath.Join(dir, "restored")))
	restored := must(channel.Open(filepath.Join(dir, "restored"), channel.Options{}))
	defer func() { check(restored.Close()) }()
	for _, e := range must(must(restored.Consumer("reader", channel.ConsumerOptions{})).Take(ctx, 10)).Events {
		fmt.Printf("%s\n", e.Body)
	}
	// Output: before
}
