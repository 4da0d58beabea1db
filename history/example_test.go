package history_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
)

func ExampleRecord() {
	dir := must(os.MkdirTemp("", "history"))
	defer func() { _ = os.RemoveAll(dir) }()

	ch := must(channel.Open(filepath.Join(dir, "queue"), channel.Options{}))
	rec := must(history.Record(ch, filepath.Join(dir, "archives"), history.Options{Agent: "web-1"}))
	_ = rec.Put("config", map[string]string{"output": "s3"})
	must(ch.Put(context.Background(), channel.Event{Body: []byte("a")}, channel.Event{Body: []byte("b")}))
	if err := errors.Join(ch.Close(), rec.Close()); err != nil { // in this order
		fmt.Println(err)
	}

	file := must(os.Open(filepath.Join(dir, "archives", rec.ID()+history.Suffix)))
	defer func() { _ = file.Close() }()
	archive := must(history.ReadArchive(file))
	run := must(archive.Run())
	fmt.Println(run.Agent, run.Outcome, run.Put, string(archive["user/config"]))
	// Output: web-1 closed 2 {"output":"s3"}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
