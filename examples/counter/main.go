// Command counter puts made-up page visits into a channel, and counts them by page
// with eight workers.
//
//	counter --dir /tmp/counter --events 1000000
//
// A count changes in the same commit that acknowledges its event. So kill the process
// or cut the power as often as you like: run again, it carries on and prints the same
// counts.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/channel/worker"
)

const (
	workers = 8
	pages   = 100
	perPut  = 100
	// An Update takes more of the log than a visit does, so draining a backlog needs
	// room. These two keep the one within the other.
	maxBacklog  = 2000
	minMaxBytes = 1 << 20
	// The name of the consumer, and of its table.
	name = "counts"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

type config struct {
	dir      string
	events   uint64
	maxBytes int64
	trace    bool
	out      io.Writer
}

func newCommand() *cobra.Command {
	var c config
	cmd := &cobra.Command{
		Use:          "counter --dir DIR",
		Short:        "Count made-up page visits exactly once, whatever crashes",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.out = cmd.OutOrStdout()
			return c.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.dir, "dir", "", "where to keep the channel")
	flags.Uint64Var(&c.events, "events", 100_000, "how many visits to put in all, after which the channel is sealed")
	flags.Int64Var(&c.maxBytes, "max-bytes", 64<<20, "the cap on the channel's files")
	flags.BoolVar(&c.trace, "trace", false, "print each count as it commits")
	return cmd
}

func (c config) run(ctx context.Context) (err error) {
	if c.maxBytes < minMaxBytes {
		return fmt.Errorf("--max-bytes must be at least %d", minMaxBytes)
	}
	ch, err := channel.Open(c.dir, channel.Options{MaxBytes: c.maxBytes, MaxEvents: maxBacklog})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ch.Close()) }()
	counts, err := changelog.OpenTable(ch, name)
	if err != nil {
		return err
	}
	consumer, err := ch.Consumer(name, channel.ConsumerOptions{})
	if err != nil {
		return err
	}
	if _, err := control.Serve(ch); err != nil {
		slog.Warn("walinspect cannot reach this agent", "error", err)
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return c.produce(running, ch) })
	group.Go(func() error {
		return worker.Run(running, consumer, c.counter(counts), worker.Options{Workers: workers})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for page, count := range counts.Range(nil, nil) {
		if err := c.print(page, decode(count)); err != nil {
			return err
		}
	}
	return nil
}

// produce derives each visit from its offset, and so knows where to carry on.
func (c config) produce(ctx context.Context, ch *channel.Channel) error {
	for next := ch.Stats().Next; next < c.events; {
		var visits []channel.Event
		for ; next < c.events && len(visits) < perPut; next++ {
			visits = append(visits, channel.Event{Key: pageOf(next)})
		}
		if _, err := ch.Put(ctx, visits...); err != nil {
			return err
		}
	}
	return ch.Seal(ctx)
}

func pageOf(offset uint64) []byte {
	return fmt.Appendf(nil, "/page/%02d", crc32.ChecksumIEEE(fmt.Append(nil, offset))%pages)
}

func (c config) counter(counts *changelog.Table) worker.Handler {
	return func(ctx context.Context, e channel.Event) error {
		var count uint64
		err := worker.Update(ctx, func(tx *channel.Tx) error { // also acknowledges e
			old, _ := counts.GetTx(tx, e.Key)
			count = decode(old) + 1
			return counts.Set(tx, e.Key, binary.AppendUvarint(nil, count))
		})
		if err != nil || !c.trace {
			return err
		}
		return c.print(e.Key, count)
	}
}

// decode takes no value for zero.
func decode(value []byte) uint64 {
	count, _ := binary.Uvarint(value)
	return count
}

func (c config) print(page []byte, count uint64) error {
	_, err := fmt.Fprintf(c.out, "%q %d\n", page, count)
	return err
}
