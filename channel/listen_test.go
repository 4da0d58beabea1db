package channel_test

import (
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

// hear returns the notices from now on. Until they are received, the listener is slow.
func hear(t *testing.T, ch *channel.Channel) <-chan channel.Notice {
	t.Helper()
	notices := make(chan channel.Notice)
	stop, err := ch.Listen(func(n channel.Notice) {
		select {
		case notices <- n:
		case <-t.Context().Done():
		}
	})
	must(t, err)
	t.Cleanup(stop)
	return notices
}

func TestListenersHearOfSyncedWorkInOrder(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxEvents: 3, WhenFull: channel.DropOldest, CheckpointInterval: time.Hour})
	c := consumer(t, ch, "c")
	listeners := []<-chan channel.Notice{hear(t, ch), hear(t, ch)}
	put(t, ch, 3, 10)
	put(t, ch, 2, 10)
	must(t, take(t, c, 2, 4).Ack())
	for _, notices := range listeners {
		equal(t, "the first notice", <-notices, channel.Notice(channel.Dropped{From: 0, To: 2, Count: 2}))
		equal(t, "the second", <-notices, channel.Notice(channel.OffsetsSynced{Consumer: "c", Offset: 4}))
	}
	must(t, ch.Close())
	for _, notices := range listeners {
		saved := (<-notices).(channel.Checkpointed)
		equal(t, "the checkpoint is described", saved.Err == nil && saved.Size > 0 && saved.Position > 0 && !saved.Timestamp.IsZero(), true)
		equal(t, "the last depth", (<-notices).(channel.Closed).Stats.Depth, 1)
	}
}

func TestSlowListenerIsToldHowManyItMissed(t *testing.T) {
	const checkpoints = 300
	ch := open(t, t.TempDir(), channel.Options{})
	notices := hear(t, ch)
	for range checkpoints {
		must(t, ch.Checkpoint(ctx))
	}
	must(t, ch.Close())
	var heard, missed uint64
	for closed := false; !closed; {
		switch n := (<-notices).(type) {
		case channel.Checkpointed:
			heard++
		case channel.Missed:
			missed += n.Count
		case channel.Closed:
			closed = true
		}
	}
	equal(t, "heard and missed together", heard+missed, checkpoints)
	equal(t, "the queue was bounded", heard <= 257, true)
}
