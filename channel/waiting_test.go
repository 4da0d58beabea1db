package channel_test

import (
	"context"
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
	for range table.Changes(ctx, 0) {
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
