package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// A batch is small enough for the processor's cache, unless each one costs a sync.
const (
	pipeBatchBytes = 256 << 10
	fileBatchBytes = 4 << 20
	leastEventSize = 64 // bounds the events in a batch, however small they are
)

type takeFlags struct {
	consumer string
	create   bool
	max      uint64
}

func takeCommand() *cobra.Command {
	var f takeFlags
	cmd := newVerb(&cobra.Command{
		Use:   "take DIR",
		Short: "Print a consumer's events and acknowledge them",
		Long: `Print the bodies of a consumer's events, one a line, until it is drained. Only what has been
written out is acknowledged, and a file is synced first. It needs the lock.`,
		Example: `  walinspect take queue --consumer shipper --max 10
  walinspect take queue --consumer archive --create --json > archive.jsonl`,
	}, func(c *call) error {
		signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is reported, and the channel closed
		return c.change(func(ch *channel.Channel) error { return take(c, ch, f) })
	})
	requireConsumer(cmd, &f.consumer)
	cmd.Flags().BoolVar(&f.create, "create", false, "create the consumer, at the oldest event, if there is none")
	addMax(cmd, &f.max, "events")
	addKeyFile(cmd)
	return cmd
}

func take(c *call, ch *channel.Channel, f takeFlags) error {
	opts, toFile := channel.ConsumerOptions{MustExist: !f.create, MaxBatchBytes: pipeBatchBytes}, c.out.IsFile()
	if toFile {
		opts.MaxBatchBytes = fileBatchBytes
	}
	consumer, err := ch.Consumer(f.consumer, opts)
	if err != nil {
		return adviseOn(err, channel.ErrNotFound, "add --create to make it; `walinspect info DIR` lists those that exist")
	}
	progress := show.NewProgress("taking", show.UnknownTotal, toFile)
	defer progress.End()
	left := f.max
	deliver := func(b *channel.Batch) error {
		var size int64
		for i := range b.Events {
			c.printEvent(&b.Events[i])
			size += int64(len(b.Events[i].Body))
		}
		err := c.out.Flush()
		if err == nil && toFile { // or a power cut could keep the acknowledgement and lose the lines
			err = os.Stdout.Sync()
		}
		if err != nil {
			return fmt.Errorf("%w; the events from offset %d on are not acknowledged", err, b.Events[0].Offset)
		}
		progress.Add(size)
		left -= uint64(len(b.Events))
		return b.Ack()
	}
	for left > 0 && consumer.Available() > 0 {
		err := consumer.Borrow(c.Context(), int(min(left, uint64(opts.MaxBatchBytes/leastEventSize))), deliver)
		if gap, ok := errors.AsType[*channel.GapError](err); ok {
			c.noteDamage(gap)
		} else if err != nil {
			return err
		}
	}
	return nil
}
