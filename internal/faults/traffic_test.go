package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
)

const (
	writers = 16
	// One consumer acknowledges with Ack, and the other within Update.
	plain, atomically = "plain", "atomic"
)

var trafficConsumers = []string{plain, atomically}

// With many writers an event's offset is not known when it is made, so its content
// follows from a serial number. The low bits give its place in its transaction.
type serial uint64

func newSerial(tx uint64, index, count int) serial {
	return serial(tx<<8 | uint64(count)<<4 | uint64(index))
}

func (s serial) isFirst() bool { return s&15 == 0 }
func (s serial) isLast() bool  { return s&15+1 == s>>4&15 }

// size is mostly that of a log line, and now and then more than a segment.
func (s serial) size() int {
	if x := uint64(s) * 0x9E3779B97F4A7C15 >> 32; x%200 != 0 {
		return 8 + int(x%600)
	}
	return 100 << 10
}

func serialOf(e channel.Event) (serial, error) {
	if len(e.Body) >= 8 {
		if s := serial(binary.LittleEndian.Uint64(e.Body)); bytes.Equal(e.Body, body(uint64(s), s.size())) {
			return s, nil
		}
	}
	return 0, fmt.Errorf("offset %d has the wrong bytes", e.Offset)
}

// traffic is a child that puts and takes until it is killed. It prints:
//
//	put - OFFSET SERIAL ...      once Put has returned
//	took NAME OFFSET SERIAL ...  before it acknowledges
//	acked NAME OFFSET SERIAL ... after it has
//	synced - NEXT 0              once the events below NEXT survive a power cut
type traffic struct {
	ch *channel.Channel
	tx atomic.Uint64
}

// runTraffic's arguments are the directory, the sync interval and the round.
func runTraffic(args []string) error {
	interval, err := time.ParseDuration(args[1])
	if err != nil {
		return err
	}
	round, err := strconv.ParseUint(args[2], 10, 32)
	if err != nil {
		return err
	}
	var tr traffic
	tr.tx.Store(round << 32)
	tr.ch, err = channel.Open(args[0], channel.Options{
		SyncInterval: interval, Consumers: trafficConsumers,
		MaxBytes: 8 << 20, SegmentSize: 64 << 10 << (round % 5), CheckpointBytes: 128 << 10,
	})
	if err != nil {
		return err
	}
	fmt.Println("synced -", tr.ch.Stats().Next, 0)

	group, ctx := errgroup.WithContext(context.Background())
	repeat := func(step func(context.Context) error) {
		group.Go(func() (err error) {
			for err == nil {
				err = step(ctx)
			}
			return err
		})
	}
	for range writers {
		repeat(tr.put)
	}
	for _, name := range append(trafficConsumers, trafficConsumers...) {
		c, err := tr.ch.Consumer(name, channel.ConsumerOptions{})
		if err != nil {
			return err
		}
		repeat(func(ctx context.Context) error { return tr.take(ctx, c) })
	}
	if interval > 0 {
		repeat(tr.sync)
	}
	return group.Wait()
}

func (tr *traffic) put(ctx context.Context) error {
	tx, events := tr.tx.Add(1), make([]channel.Event, 1+rand.IntN(4))
	for i := range events {
		s := newSerial(tx, i, len(events))
		events[i].Body = body(uint64(s), s.size())
	}
	first, err := tr.ch.Put(ctx, events...)
	if err != nil {
		return err
	}
	for i := range events {
		events[i].Offset = first + uint64(i)
	}
	return report("put -", events)
}

func (tr *traffic) take(ctx context.Context, c *channel.Consumer) error {
	batch, err := c.Take(ctx, 1+rand.IntN(100))
	if err != nil {
		return err
	}
	if rand.IntN(10) == 0 {
		return batch.Nack()
	}
	if err := report("took "+c.Name(), batch.Events); err != nil {
		return err
	}
	if c.Name() == plain {
		err = batch.Ack()
	} else {
		err = tr.ch.Update(ctx, func(tx *channel.Tx) error { return tx.Ack(batch) })
	}
	if err != nil {
		return err
	}
	return report("acked "+c.Name(), batch.Events)
}

func (tr *traffic) sync(ctx context.Context) error {
	time.Sleep(2 * time.Millisecond)
	next := tr.ch.Stats().Next
	if err := tr.ch.Sync(ctx); err != nil {
		return err
	}
	_, err := fmt.Println("synced -", next, 0)
	return err
}

func report(what string, events []channel.Event) error {
	line := []byte(what)
	for _, e := range events {
		s, err := serialOf(e)
		if err != nil {
			return err
		}
		line = fmt.Appendf(line, " %d %d", e.Offset, s)
	}
	_, err := fmt.Printf("%s\n", line)
	return err
}
