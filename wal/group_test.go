package wal

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// Writers that give up, linger or never lead are all links that a relay must get past.
func TestEveryWaiterReturnsWhateverTheOthersDo(t *testing.T) {
	const seed, writers, commits = 1, 48, 60
	l := open(t, t.TempDir(), 64<<10)
	var running sync.WaitGroup
	for id := range uint64(writers) {
		running.Go(func() {
			rng := rand.New(rand.NewPCG(seed, id))
			for range commits {
				at, err := l.Append(ctx, []byte("frame"))
				if err != nil {
					t.Error(err)
					return
				}
				hasty, cancel := context.WithTimeout(ctx, time.Duration(rng.IntN(500))*time.Microsecond)
				switch rng.IntN(4) {
				case 0:
					err = l.Sync(hasty, at.End)
				case 1:
					err = l.Await(hasty, at.End)
				default:
					err = l.Sync(ctx, at.End)
				}
				cancel()
				if err == nil && l.Synced() < at.End || err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("seed %d: waiting for %d gave %v, with %d synced", seed, at.End, err, l.Synced())
				}
				if id%16 == 0 {
					salt(0).checksum(0, zeros[:]) // work that keeps the core, and makes the relay late
				}
			}
		})
	}
	running.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if g := &l.group; len(g.waiters) != 0 || g.waking.Load() != 0 {
		t.Errorf("seed %d: %d still wait, and %d are counted as waking", seed, len(g.waiters), g.waking.Load())
	}
}

func TestLateRelayWakesAllTheRest(t *testing.T) {
	for due, want := range map[time.Duration]int{0: 1, uptime() + time.Hour: 1, -1: 3} {
		line := make([]waiter, 4)
		for i := range line[1:] {
			line[i].next, line[i+1].wake = &line[i+1], make(chan struct{}, 1)
		}
		line[0].due = due
		line[0].relay()
		for i := 1; i < len(line); i++ {
			// One who is woken out of turn must not wake its successor a second time.
			if woken := len(line[i].wake) == 1; woken != (i <= want) || want > 1 && line[i].next != nil {
				t.Errorf("due at %v: waiter %d is woken: %t, and has a successor: %t", due, i, woken, line[i].next != nil)
			}
		}
	}
}
