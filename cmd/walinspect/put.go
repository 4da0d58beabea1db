package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/lines"
	"github.com/walchan/walchan/cmd/walinspect/internal/record"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

func putCommand() *cobra.Command {
	var opts channel.Options
	cmd := newVerb(&cobra.Command{
		Use:   "put DIR [FILE...]",
		Short: "Store each line as an event",
		Long: `Store each line of the files, or of standard input, as an event, and create the channel if
need be. Lines from a slow pipe are committed as they come. It needs the lock.`,
		Example: `  walinspect put queue app.log app.log.1
  journalctl --follow | walinspect put queue --codec s2
  walinspect dump old --json | walinspect put new --json`,
	}, func(c *call) error { return put(c, opts) })
	cmd.Flag("json").Usage = "read JSON Lines as dump prints them, and report in JSON"
	cmd.Flags().TextVar(&opts.Codec, "codec", channel.NoCodec, "compress with this `CODEC`: none, s2 or zstd")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("codec",
		cobra.FixedCompletions([]string{"none", "s2", "zstd"}, cobra.ShellCompDirectiveNoFileComp)))
	addKeyFile(cmd)
	return cmd
}

// stored is what put reports.
type stored struct {
	Events uint64 `json:"events"`
	First  uint64 `json:"first"`
	Next   uint64 `json:"next"`
}

func put(c *call, opts channel.Options) error {
	names := c.args
	if len(names) == 0 {
		names = []string{standardStream}
	}
	total, err := sizeOf(names) // first, so that a mistyped name stores and creates nothing
	if err != nil {
		return err
	}
	return c.open(opts, func(ch *channel.Channel) (err error) {
		first, err := ch.Resolve(channel.AtUpcoming())
		p := &putter{ctx: c.Context(), ch: ch, json: c.json}
		progress := show.NewProgress("storing", total, total > 0 || !show.IsTerminal(os.Stdin))
		for i := 0; i < len(names) && err == nil; i++ {
			err = withInput(names[i], func(r io.Reader) error { return p.putAll(names[i], io.TeeReader(r, progress)) })
		}
		progress.End()
		if failed := ch.Sync(p.ctx); failed != nil {
			return errors.Join(err, failed)
		}
		result := stored{Events: p.count, First: first, Next: first + p.count}
		c.print(result, func() {
			c.out.Linef("stored %s (%s)", show.Count(result.Events, "event"), show.Offsets(result.First, result.Next))
		})
		return err
	})
}

// putter turns lines into events. It leaves the waiting for the disk to the channel,
// which syncs in the background.
type putter struct {
	ctx  context.Context
	ch   *channel.Channel
	json bool

	events []channel.Event
	count  uint64 // of events stored
	line   int    // of the present input: the first that is not dealt with
}

func (p *putter) putAll(name string, r io.Reader) error {
	limit, emit := channel.MaxTxSize, p.putText
	if p.json {
		limit, emit = record.MaxSize, p.putRecords
	}
	p.line = 1
	if err := lines.Read(r, limit, emit); err != nil {
		return fmt.Errorf("%s, line %d: %w; nothing from that line on was stored", inputName(name), p.line, err)
	}
	return nil
}

func (p *putter) putText(batch [][]byte) error {
	if len(batch) > len(p.events) {
		p.events = make([]channel.Event, 2*len(batch))
	}
	for i, line := range batch {
		p.events[i].Body = line
	}
	return p.store(p.events[:len(batch)])
}

func (p *putter) putRecords(batch [][]byte) error {
	events := p.events[:0]
	for _, line := range batch {
		e, err := record.Parse(line)
		if err == nil {
			events = append(events, e)
			continue
		}
		if failed := p.store(events); failed != nil || len(bytes.TrimSpace(line)) > 0 {
			return cmp.Or(failed, err)
		}
		events = events[:0]
		p.line++ // a blank one
	}
	p.events = events
	return p.store(events)
}

// store halves a transaction that a limit refuses, so that each line that fits is stored.
func (p *putter) store(events []channel.Event) error {
	if len(events) == 0 {
		return nil
	}
	_, err := p.ch.PutAsync(p.ctx, events...)
	switch half := len(events) / 2; {
	case err == nil:
		p.count, p.line = p.count+uint64(len(events)), p.line+len(events)
	case half > 0 && (errors.Is(err, channel.ErrTooLarge) || errors.Is(err, channel.ErrFull)):
		if err = p.store(events[:half]); err == nil {
			err = p.store(events[half:])
		}
	}
	return err
}
