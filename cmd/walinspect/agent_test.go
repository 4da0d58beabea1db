package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/channel/worker"
)

// agent is the program that the scripts inspect. It does what its flags say, in their
// order here, and then closes the channel unless it is to crash or to run on.
func agent() {
	var (
		consumers = flag.String("consumers", "", "create these, separated by commas")
		ago       = flag.Duration("ago", 0, "set the clock back")
		serve     = flag.Bool("serve", false, "call control.Serve")
		input     = flag.String("put", "", "put each line of this file by itself")
		table     = flag.Bool("table", false, "change the table counts")
		hold      = flag.String("hold", "", "take two events of this consumer and keep them")
		crash     = flag.Bool("crash", false, "exit without Close")
		ready     = flag.String("run", "", "write to this file, and run until interrupted")
		work      = flag.String("work", "", "meanwhile append this consumer's events to that file, failing on poison")
	)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	names := strings.FieldsFunc(*consumers, func(r rune) bool { return r == ',' })
	opts := channel.Options{Consumers: names, SegmentSize: 8 << 10, CheckpointInterval: 2 * patience}
	opts.Host = opts.Host.OrReal()
	opts.Host.Now = func() time.Time { return time.Now().Add(-*ago) }
	ch := must(channel.Open(flag.Arg(0), opts))
	if *serve {
		if _, err := control.Serve(ch); err != nil {
			log.Print(err)
		}
	}
	if *input != "" {
		for line := range bytes.Lines(must(os.ReadFile(*input))) {
			must(ch.PutAsync(ctx, channel.Event{Body: bytes.TrimSuffix(line, []byte("\n"))}))
		}
		check(ch.Sync(ctx))
	}
	if *table {
		changeTable(ctx, ch)
	}
	if *hold != "" {
		must(must(ch.Consumer(*hold, channel.ConsumerOptions{})).Take(ctx, 2))
	}
	if *crash {
		return
	}
	if *ready != "" {
		report := must(os.Create(*ready))
		must(fmt.Fprintln(report, "running"))
		if *work != "" {
			ship(ctx, must(ch.Consumer(*work, channel.ConsumerOptions{})), report)
		}
		<-ctx.Done()
	}
	check(ch.Close())
}

func changeTable(ctx context.Context, ch *channel.Channel) {
	counts := must(changelog.OpenTable(ch, "counts"))
	check(ch.Update(ctx, func(tx *channel.Tx) error {
		for _, pair := range [][2]string{{"/api/a", "1"}, {"/api/b", "2"}, {"/gone", "3"}, {"\x1b[2J", "\xff"}} {
			check(counts.Set(tx, []byte(pair[0]), []byte(pair[1])))
		}
		return nil
	}))
	check(ch.Update(ctx, func(tx *channel.Tx) error { return counts.Delete(tx, []byte("/gone")) }))
}

func ship(ctx context.Context, consumer *channel.Consumer, to *os.File) {
	err := worker.Run(ctx, consumer, func(_ context.Context, e channel.Event) error {
		if bytes.Contains(e.Body, []byte("poison")) {
			must(fmt.Fprintln(to, "failed on offset", e.Offset))
			return errors.New("cannot parse it")
		}
		_, err := fmt.Fprintf(to, "shipped %s\n", e.Body)
		return err
	}, worker.Options{Workers: 1, Logger: slog.New(slog.DiscardHandler)})
	if ctx.Err() == nil {
		check(err)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
