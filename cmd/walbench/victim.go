package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/bench"
)

const (
	victimVariable = "WALBENCH_VICTIM"
	writers        = 16
)

// victim is a child process that writes until it is killed. After each put that
// returns, it writes the writer's number to standard output, as one byte.
type victim struct {
	Dir  string
	Spec bench.Spec
}

// script is one writer's events: a key that numbers each, and the corpus's lines.
type script struct {
	writer byte
	count  int64
	cursor bench.Cursor
	key    []byte
}

func (v victim) scripts() ([]script, error) {
	corpus, err := bench.LoadCorpus(v.Spec)
	if err != nil {
		return nil, err
	}
	scripts := make([]script, writers)
	for w := range scripts {
		scripts[w] = script{writer: byte(w), cursor: corpus.Cursor(w)}
	}
	return scripts, nil
}

// next returns an event that is valid until the next call.
func (s *script) next() channel.Event {
	s.key = binary.AppendVarint(append(s.key[:0], s.writer), s.count)
	s.count++
	bodies, _ := s.cursor.Next(1)
	return channel.Event{Key: s.key, Body: bodies[0]}
}

// writeUntilKilled runs in the child.
func writeUntilKilled(encoded string) error {
	var v victim
	if err := json.Unmarshal([]byte(encoded), &v); err != nil {
		return err
	}
	scripts, err := v.scripts()
	if err != nil {
		return err
	}
	ch, err := channel.Open(v.Dir, channel.Options{})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(context.Background())
	for _, s := range scripts {
		group.Go(func() error {
			for {
				if _, err := ch.Put(ctx, s.next()); err != nil {
					return err
				}
				if _, err := os.Stdout.Write([]byte{s.writer}); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// kill lets the victim write for the spec's duration, and returns how many puts
// each writer saw return.
func (v victim) kill(ctx context.Context) (confirmed [writers]int64, err error) {
	encoded, err := json.Marshal(v)
	if err != nil {
		return confirmed, err
	}
	child, err := bench.StartChild(ctx, victimVariable, string(encoded))
	if err != nil {
		return confirmed, err
	}
	var timer *time.Timer
	for receipts := bufio.NewReader(child.Output); ; {
		writer, err := receipts.ReadByte()
		if err != nil {
			break
		}
		confirmed[writer%writers]++
		if timer == nil {
			timer = time.AfterFunc(v.Spec.Duration, child.Kill)
		}
	}
	ending := child.Wait()
	if timer == nil || timer.Stop() {
		return confirmed, errors.Join(ctx.Err(), fmt.Errorf("the writer ended before it was killed: %s", ending))
	}
	return confirmed, nil
}

// findings are what came of a kill that lost nothing.
type findings struct {
	confirmed int64
	recovery  channel.Recovery
	drained   bench.Result
}

// examine recovers and drains the victim's channel. Each writer's events must be
// exactly its script, up to the last confirmed put or the one after.
func (v victim) examine(ctx context.Context, confirmed [writers]int64) (f findings, err error) {
	scripts, err := v.scripts()
	if err != nil {
		return f, err
	}
	ch, err := channel.Open(v.Dir, channel.Options{MustExist: true})
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, ch.Close()) }()
	f.recovery = ch.Recovery()
	consumer, err := ch.Consumer("check", channel.ConsumerOptions{})
	if err != nil {
		return f, err
	}
	check := func(batch *channel.Batch) error {
		for _, got := range batch.Events {
			if len(got.Key) == 0 || got.Key[0] >= writers {
				return fmt.Errorf("%w: no writer put the event at offset %d", bench.ErrWrong, got.Offset)
			}
			if want := scripts[got.Key[0]].next(); !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Body, want.Body) {
				return fmt.Errorf("%w: the event at offset %d is not its writer's next", bench.ErrWrong, got.Offset)
			}
		}
		f.drained.Events += int64(len(batch.Events))
		return batch.Ack()
	}
	start := time.Now()
	for consumer.Available() > 0 {
		if err := consumer.Borrow(ctx, v.Spec.Take, check); err != nil {
			return f, err
		}
	}
	f.drained.Elapsed = time.Since(start)
	for w, s := range scripts {
		if extra := s.count - confirmed[w]; extra != 0 && extra != 1 {
			return f, fmt.Errorf("%w: writer %d had %d puts return, and %d came back", bench.ErrWrong, w, confirmed[w], s.count)
		}
		f.confirmed += confirmed[w]
	}
	return f, nil
}
