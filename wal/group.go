package wal

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A relay has this long to start, and then this long for each writer. Writers that are
// slower have work of their own, and are better spread over the cores.
const (
	relayStart  = 20 * time.Microsecond
	relayStep   = 4 * time.Microsecond
	relayChecks = 8 // writers to each reading of the clock
)

// group is the goroutines that wait for a sync. Log.mu guards it, but for waking.
//
// Those whom a sync has served wake one another in turn, as a relay. Go runs a woken
// goroutine next on its waker's core, so they append again without fighting over locks
// and cache lines, which would take longer than the appends.
type group struct {
	syncing bool
	waiters []*waiter
	waking  atomic.Int32  // woken or in a relay, and not yet running
	overdue time.Duration // when to stop waiting for those
}

type waiter struct {
	upTo    Position
	mayLead bool
	served  bool
	next    *waiter       // the rest of its relay
	due     time.Duration // when the relay should reach it, or 0 if it need not look
	wake    chan struct{} // receives once
}

var idleWaiters = sync.Pool{New: func() any { return &waiter{wake: make(chan struct{}, 1)} }}

var epoch = time.Now()

// uptime costs half as much as time.Now.
func uptime() time.Duration { return time.Since(epoch) }

// await sleeps until a position is synced, and reports that, or until it is time to
// look again. It needs mu, and returns with it only if it reports false.
func (g *group) await(ctx context.Context, upTo Position, mayLead bool, mu *sync.Mutex) (synced bool) {
	w := idleWaiters.Get().(*waiter)
	defer idleWaiters.Put(w)
	w.upTo, w.mayLead, w.served = upTo, mayLead, false
	g.waiters = append(g.waiters, w)
	mu.Unlock()
	if done := ctx.Done(); done == nil {
		<-w.wake
	} else {
		select {
		case <-w.wake:
		case <-done:
			mu.Lock()
			if i := slices.Index(g.waiters, w); i >= 0 {
				g.waiters = slices.Delete(g.waiters, i, i+1)
				return false
			}
			mu.Unlock()
			<-w.wake // it has been sent, or a relay is on its way
		}
	}
	if !w.served {
		mu.Lock()
		g.waking.Add(-1)
		return false
	}
	w.relay()
	if g.waking.Add(-1) == 0 {
		mu.Lock()
		defer mu.Unlock()
		g.passOn()
	}
	return true
}

// relay wakes the next waiter or, if it is running late, all the rest.
func (w *waiter) relay() {
	next := w.next
	if w.next = nil; next == nil {
		return
	}
	if w.due == 0 || uptime() <= w.due {
		next.wake <- struct{}{}
		return
	}
	for next != nil {
		w, next = next, next.next
		w.next = nil
		w.wake <- struct{}{}
	}
}

// release starts a relay of those whom a sync has served.
func (g *group) release(synced Position, took time.Duration) {
	if len(g.waiters) == 0 && g.waking.Load() == 0 {
		return
	}
	now := uptime()
	var first *waiter
	link, served := &first, 0
	g.waiters = slices.DeleteFunc(g.waiters, func(w *waiter) bool {
		if w.served = w.upTo <= synced; w.served {
			served++
			if w.due = 0; served%relayChecks == 2 { // the second knows how slow the first was
				w.due = now + relayStart + time.Duration(served)*relayStep
			}
			*link, link = w, &w.next
		}
		return w.served
	})
	g.waking.Add(int32(served))
	g.overdue = now + 2*took
	if first != nil {
		first.wake <- struct{}{}
	}
}

// vacant reports whether a sync may start. It first waits for the writers that the last
// one served to run again, or they would split into two halves that take turns, each
// waiting two syncs. If that takes over two syncs, it is better to keep the device busy.
func (g *group) vacant() bool {
	return !g.syncing && (g.waking.Load() == 0 || uptime() > g.overdue)
}

// passOn wakes a waiter to lead the next sync, if that may start.
func (g *group) passOn() {
	if len(g.waiters) == 0 || !g.vacant() {
		return
	}
	if i := slices.IndexFunc(g.waiters, func(w *waiter) bool { return w.mayLead }); i >= 0 {
		g.rouse(i, i+1)
	}
}

func (g *group) wakeAll() { g.rouse(0, len(g.waiters)) }

// rouse has some of the waiters look again.
func (g *group) rouse(from, to int) {
	for _, w := range g.waiters[from:to] {
		g.waking.Add(1)
		w.wake <- struct{}{}
	}
	g.waiters = slices.Delete(g.waiters, from, to)
}
