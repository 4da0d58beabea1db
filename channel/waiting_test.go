package channel_test

import (
	"context"
	"testing"
	"time"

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
