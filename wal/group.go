package wal

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a leader waits for writers to come back.
const patience = 10 * time.Microsecond

// group is the goroutines that wait for a sync. Log.mu guards it, but for waking.
type group struct {
	syncing   bool
	waiters   []*waiter
	returning int          // released by the last sync, and not yet waiting again
	waking    atomic.Int32 // released, and not yet running
	overdue   time.Time    // when to stop waiting for those
}

type waiter struct {
	upTo    Position
	mayLead bool
	wake    chan bool // receives once: true if upTo is synced, false to look again
}

var idleWaiters = sync.Pool{New: func() any { return &waiter{wake: make(chan bool, 1)} }}

func (g *group) join(upTo Position, mayLead bool) *waiter {
	w := idleWaiters.Get().(*waiter)
	w.upTo, w.mayLead = upTo, mayLead
	g.waiters = append(g.waiters, w)
	return w
}

// sleep runs without the lock. Unless it reports that the waiter's position is
// synced, leave must follow.
func (g *group) sleep(ctx context.Context, w *waiter, mu *sync.Mutex) (synced bool) {
	if done := ctx.Done(); done == nil {
		synced = <-w.wake
	} else {
		select {
		case synced = <-w.wake:
		case <-done:
		}
	}
	if !synced {
		return false
	}
	idleWaiters.Put(w)
	if g.waking.Add(-1) == 0 {
		mu.Lock()
		defer mu.Unlock()
		g.passOn()
	}
	return true
}

func (g *group) leave(w *waiter) {
	if i := slices.Index(g.waiters, w); i >= 0 {
		g.waiters = slices.Delete(g.waiters, i, i+1)
	}
	if len(w.wake) > 0 && <-w.wake {
		g.waking.Add(-1)
	}
	idleWaiters.Put(w)
}

// release wakes those whom a sync has served, and the rest too if it was the last.
func (g *group) release(synced Position, took time.Duration, last bool) {
	g.returning = 1 // the leader
	g.waiters = slices.DeleteFunc(g.waiters, func(w *waiter) bool {
		if w.upTo > synced {
			return false
		}
		g.returning++
		g.waking.Add(1)
		w.wake <- true
		return true
	})
	// Also for those of an earlier sync: they may be queued behind this very goroutine.
	if g.waking.Load() > 0 {
		g.overdue = time.Now().Add(took / 2)
	}
	if last {
		g.wakeAll()
	}
}

// vacant reports whether a sync may start. It first waits for the writers that the last
// one released to run again, or they would split into two halves that take turns, each
// waiting two syncs. If that takes over half a sync, it is better to keep the device busy.
func (g *group) vacant() bool {
	return !g.syncing && (g.waking.Load() == 0 || time.Until(g.overdue) < 0)
}

// passOn wakes a waiter to lead the next sync, if that may start.
func (g *group) passOn() {
	if !g.vacant() {
		return
	}
	if i := slices.IndexFunc(g.waiters, func(w *waiter) bool { return w.mayLead }); i >= 0 {
		g.waiters[i].wake <- false
		g.waiters = slices.Delete(g.waiters, i, i+1)
	}
}

func (g *group) wakeAll() {
	for _, w := range g.waiters {
		w.wake <- false
	}
	g.waiters = slices.Delete(g.waiters, 0, len(g.waiters))
}

// gather gives the last of the released writers a moment to append again. A lone
// writer is the only one expected, and so never waits.
func (g *group) gather(mu *sync.Mutex) {
	if g.returning <= 0 || g.waking.Load() > 0 {
		return
	}
	for began, late := time.Now(), false; g.returning > 0 && !late; {
		mu.Unlock()
		runtime.Gosched()
		late = time.Since(began) > patience
		mu.Lock()
	}
}
