package wal_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/walchan/walchan/wal"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "wal")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	l, err := wal.Open(dir, wal.Options{})
	check(err)
	defer func() { check(l.Close()) }()

	_, err = l.Append(ctx, []byte("first"))
	check(err)
	last, err := l.Append(ctx, []byte("second"))
	check(err)
	check(l.Sync(ctx, last.End)) // both now survive a power cut

	frames := l.NewReader(l.First())
	for {
		frame, err := frames.Next(l.Synced())
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Printf("%s\n", frame.Payload)
	}
	// Output:
	// first
	// second
}
