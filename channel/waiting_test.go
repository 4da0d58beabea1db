package channel_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

// patient returns a context whose deadline only keeps a failure from hanging.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestExpiryWakesAPutThatWaitsForMaxEvents(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxEvents: 5, MaxAge: 100 * time.Millisecond, Consumers: []string{"c"}})
	put(t, ch, 5, 10)
	_, err := ch.Put(patient(t), channel.Event{})
	must(t, err)
}

func TestUpdateSleepsWhileAFeedHoldsItsRoom(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxBytes: 256 << 10})
	table, err := changelog.OpenTable(ch, "t")
	must(t, err)
	runs := 0
	set := func(tx *channel.Tx) error {
		runs++
		return table.Set(tx, nil, make([]byte, 4000))
	}
	must(t, ch.Update(ctx, set))
	for _, err = range table.Changes(ctx, 0) {
		for err == nil {
			brief, cancel := context.WithTimeout(ctx, 400*time.Millisecond)
			runs = 0
			err = ch.Update(brief, set)
			cancel()
		}
		break
	}
	wantErr(t, err, context.DeadlineExceeded)
	if runs > 10 {
		t.Fatalf("the function ran %d times while nothing was freed", runs)
	}
	must(t, ch.Update(patient(t), set))
}

func TestUpdateCanAttachAViewWhileAnotherIsDropped(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	_, err := changelog.OpenTable(ch, "old")
	must(t, err)
	dropped := make(chan error, 1)
	must(t, ch.Update(ctx, func(*channel.Tx) error {
		go func() { dropped <- ch.DropView(patient(t), "old") }()
		time.Sleep(20 * time.Millisecond) // for DropView to start waiting
		_, err := changelog.OpenTable(ch, "new")
		return err
	}))
	must(t, <-dropped)
}

func TestContextEndsAWaitForASavepoint(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	wantErr(t, ch.Savepoint(ctx, func(string, int64, io.Reader) error {
		brief, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		return ch.DropView(brief, "t")
	}), context.DeadlineExceeded)
}

func TestUpdateDoesNotWaitForASavepointInItsTurn(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxBytes: 256 << 10, WhenFull: channel.Fail})
	table, err := changelog.OpenTable(ch, "t")
	must(t, err)
	set := func(tx *channel.Tx) error { return table.Set(tx, nil, make([]byte, 4000)) }
	wantErr(t, ch.Savepoint(ctx, func(string, int64, io.Reader) (err error) {
		for err == nil {
			err = ch.Update(ctx, set)
		}
		return err
	}), channel.ErrFull)
	must(t, ch.Update(ctx, set))
}
