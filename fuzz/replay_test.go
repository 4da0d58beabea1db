package fuzz

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/replay"
)

// goldenStates returns the bodies of the golden channel's regions.
func goldenStates(f *testing.F) (bodies [][]byte) {
	all := golden(f)
	for _, name := range []string{"checkpoint.a", "checkpoint.b"} {
		region := all[name]
		bodies = append(bodies, region[:le.Uint64(region[len(region)-trailerSize+8:])])
	}
	return bodies
}

// wantStorable requires that a state which was accepted can be saved and loaded. One
// that cannot would spoil both regions.
func wantStorable(t *testing.T, c replay.Checkpoint) {
	encoded := c.Encode()
	again, err := replay.DecodeCheckpoint(encoded)
	if err != nil || !bytes.Equal(again.Encode(), encoded) {
		t.Fatalf("the state %+v does not survive a checkpoint: %v", c.State, err)
	}
	if s := c.State; s.Depth() > s.Next-s.Oldest || s.Consumed() < s.Oldest || s.Consumed() > s.Next {
		t.Fatalf("the state %+v has a depth of %d, and has consumed %d", s, s.Depth(), s.Consumed())
	}
}

func FuzzState(f *testing.F) {
	for _, body := range goldenStates(f) {
		f.Add(body)
		f.Add(body[:len(body)/2])
	}
	f.Add(replay.Checkpoint{Log: 1, State: &replay.State{}}.Encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		limitAllocation(t, 1<<20+1000*len(body))
		c, err := replay.DecodeCheckpoint(body)
		if errors.Is(err, replay.ErrMalformed) {
			return
		}
		must(t, err)
		wantStorable(t, c)
	})
}

// FuzzTransaction decodes a frame's payload, reads its events, and folds it into a state.
func FuzzTransaction(f *testing.F) {
	all, state := golden(f), goldenStates(f)[0]
	for _, name := range all.names() {
		if strings.HasSuffix(name, ".seg") {
			for _, payload := range fixFrames(all[name]) {
				f.Add(payload)
			}
		}
	}
	for kind := replay.OpAck; kind <= replay.OpViewHealth; kind++ {
		tx := replay.Tx{First: 10, Ops: replay.Ops(nil).Append(replay.Op{Kind: kind, ID: 2, A: 4, B: 8, Data: []byte("a/b")})}
		f.Add(append(tx.AppendHeader(nil), tx.Ops...))
	}
	opener := newEnvelope(f, channel.NoCodec, goldenKeys)
	f.Fuzz(func(t *testing.T, payload []byte) {
		tx, err := replay.DecodeTx(payload)
		if errors.Is(err, replay.ErrMalformed) {
			return
		}
		must(t, err)
		if again := slices.Concat(tx.AppendHeader(nil), tx.Ops, tx.Body); !bytes.Equal(again, payload) {
			t.Fatalf("%x decodes and encodes as %x", payload, again)
		}
		if !tx.Wrapped { // FuzzEnvelope bounds the rest
			limitAllocation(t, 1<<20+1000*len(payload))
		}
		cursor := replay.NewCursor(nil, opener)
		cursor.Load(tx, tx.First)
		readEvents(t, cursor, tx)

		c, err := replay.DecodeCheckpoint(state)
		must(t, err)
		if tx.First >= c.State.Next { // or else recovery calls it damage
			c.Position += page
			c.State.Apply(c.Position&^(page-1), &tx)
			wantStorable(t, c)
		}
	})
}

// readEvents requires each offset of a transaction to be an event or in a gap.
func readEvents(t *testing.T, cursor *replay.Cursor, tx replay.Tx) {
	var arena replay.Arena
	for next := tx.First; ; {
		var e replay.Event
		err := cursor.Next(&e, &arena, replay.Bound{Next: tx.End()})
		gap, isGap := errors.AsType[*replay.GapError](err)
		_, lacksKey := errors.AsType[*channel.KeyError](err)
		switch {
		case err == nil && e.Offset == next && (tx.Wrapped || bytes.Contains(tx.Body, e.Body)):
			next++
		case isGap && gap.From == next && gap.To > next:
			next = gap.To
		case lacksKey && tx.Wrapped, errors.Is(err, io.EOF) && next == tx.End():
			return
		default:
			t.Fatalf("at offset %d of %d to %d: %+v, %v", next, tx.First, tx.End(), e, err)
		}
	}
}
