package crashsim

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

const (
	maxOpenFiles = 16
	ackSyncLimit = time.Second
)

var background = context.Background()

// user drives a channel through its public API, and keeps the ledger.
type user struct {
	*life
	*scenario
	shared *sharedFacts
	ledger ledger[*state]

	created bool // an Open has succeeded, so the options are stored
	closed  bool // the life before ended in a Close that succeeded

	opts      channel.Options
	ch        *channel.Channel
	consumers map[string]*channel.Consumer
	tables    map[string]*changelog.Table
	held      []*heldBatch
	async     []asyncCommit
	unlisten  func()
	bytes     int64 // of all files, at the last call
	mayNest   bool  // no transaction is under way
}

// sharedFacts hold across all the lives of a run, whichever crash each follows.
type sharedFacts struct {
	source
	ids map[string]*event
}

func (sc *scenario) newUser() subject {
	o := sc.options
	first := &state{consumers: map[string]consumer{}, tables: map[string]table{}, limits: channel.Limits{
		MaxBytes: o.MaxBytes, MaxEvents: o.MaxEvents, MinFree: o.MinFree, RetainBytes: o.RetainBytes, RetainAge: o.RetainAge,
	}}
	for _, name := range firstConsumers {
		first.seek(name, 0, false)
	}
	return &user{scenario: sc, shared: &sharedFacts{ids: map[string]*event{}}, ledger: newLedger(first)}
}

func (u *user) afterCrash(powerCut bool) subject {
	return &user{scenario: u.scenario, shared: u.shared, ledger: u.ledger.afterCrash(powerCut), created: u.created, closed: u.closed}
}

// chooseOptions names what is stored only until it has been: zero must keep it.
func (u *user) chooseOptions() channel.Options {
	o := u.options
	o.Host = u.Host()
	o.SegmentSize = pick(u.rand, u.segmentSizes...)
	if o.Consumers = firstConsumers; u.created {
		o.Consumers, o.MaxBytes, o.MaxEvents, o.MinFree, o.RetainBytes, o.RetainAge = nil, 0, 0, 0, 0, 0
	}
	if u.vary != nil {
		u.vary(u.rand, &o)
	}
	return o
}

func (u *user) start(l *life) bool {
	u.life, u.bytes = l, l.Disk.Usage().Bytes
	u.opts = u.chooseOptions()
	closed := u.closed
	u.closed = false
	switch {
	case u.ignores != nil: // only a loss that an ordinary Open meets counts as noticing
		closed = false
	case closed && u.spoilOneCopy():
		closed = false
	case u.created && u.rand.IntN(16) == 0:
		u.checkReadOnly()
		u.checkSound()
	}
	var err error
	if u.ch, err = channel.Open(dir, u.opts); !u.succeeded(err) {
		return false
	}
	if r := u.ch.Recovery(); u.created && r.New {
		u.failf("the channel starts afresh")
	} else if closed && (r.Replayed > 0 || r.Cut > 0) {
		u.failf("after a clean Close, recovery did work: %+v", r)
	}
	u.created = true
	if !u.checkRecovered() {
		u.succeeded(u.ch.Close())
		return false
	}
	u.listen()
	return true
}

func (u *user) step() {
	takeStep(u.life, u, u.actions)
	u.checkLive()
}

func (u *user) stop() {
	if u.closed = u.succeeded(u.ch.Close()); u.closed {
		u.ledger.markSynced(u.ledger.last())
		for _, c := range u.async {
			u.succeeded(c.Wait(background))
		}
	}
	if len(u.opts.Keys) > 0 {
		u.checkNoPlaintext(u.unobserved(), dir)
	}
}

func (u *user) before(call sim.Call) {
	held := u.Disk.Usage()
	if held.Open > maxOpenFiles && !u.hasTables {
		u.failf("%d files are open", held.Open)
	}
	// A power cut can bring deleted files back, so only growth is held against the cap.
	if limit := u.options.MaxBytes; limit > 0 && held.Bytes > max(limit, u.bytes) {
		u.failf("the files have grown to %d bytes, and MaxBytes is %d", held.Bytes, limit)
	}
	u.bytes = held.Bytes
	if u.mayNest && call.Op.Syncs() {
		u.nest(call)
	}
}

// nest does what another goroutine might while this one waits for a sync, with calls
// that give up where they would have to wait for this one.
func (u *user) nest(call sim.Call) {
	inRegion := strings.Contains(call.Path, "checkpoint.") || strings.Contains(call.Path, "snapshot.")
	inLog := call.Op == sim.Msync && !inView(call.Path)
	if !inRegion && !inLog || u.bounded() || u.fault != nil || u.rand.IntN(3) > 0 {
		return
	}
	u.mayNest = false
	steps := []func(context.Context){u.putAsync, u.updateAsync, func(context.Context) { u.take() }}
	if inRegion {
		steps = append(steps, func(context.Context) { u.ack() })
	}
	pick(u.rand, steps...)(newImpatient())
	u.mayNest, u.call = true, call
}

// overlapped runs work that is no transaction, and lets others come in between.
func (u *user) overlapped(work func()) {
	u.mayNest = true
	work()
	u.mayNest = false
}

// impatient is a context that ends as soon as anyone would wait on it.
type impatient struct {
	context.Context
	cancel context.CancelFunc
}

func newImpatient() impatient {
	ctx, cancel := context.WithCancel(background)
	return impatient{ctx, cancel}
}

func (c impatient) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

// outcome is what a caller learns of its transaction.
type outcome uint8

const (
	refused outcome = iota
	unknown
	stored
)

// transact enters a transaction in the ledger for as long as it may be in the log.
func (u *user) transact(edit func(*state), call func() error, allowed ...error) outcome {
	u.ledger.propose(u.ledger.head().with(edit))
	switch err := call(); {
	case u.succeeded(err, allowed...):
		return stored
	case errors.Is(err, channel.ErrOutcomeUnknown):
		return unknown
	}
	u.ledger.retract()
	return refused
}

// administer is transact for a call that is synced when it returns.
func (u *user) administer(edit func(*state), call func() error, allowed ...error) outcome {
	result := u.transact(edit, call, allowed...)
	if result == stored {
		u.ledger.markSynced(u.ledger.last())
	}
	return result
}

// record is transact for a call that is as durable as Ack.
func (u *user) record(edit func(*state), call func() error) outcome {
	result := u.transact(edit, call)
	if result == stored {
		u.ledger.markCommitted(u.ledger.last())
		u.ledger.setDeadline(u.Uptime() + ackSyncLimit)
	}
	return result
}

// commit notes that the channel has called a transaction committed, or shown it.
func (u *user) commit(number int) {
	if u.opts.SyncInterval > 0 {
		u.ledger.markCommitted(number)
	} else {
		u.ledger.markSynced(number)
	}
}

func (u *user) bounded() bool {
	return u.volume > 0 || u.options.MaxBytes > 0 || u.options.MaxEvents > 0
}

func (u *user) drops() bool { return u.options.WhenFull == channel.DropOldest || u.options.MaxAge > 0 }

// ifFull returns the error that a bounded channel may refuse with, or nil.
func (u *user) ifFull() error {
	if u.bounded() {
		return channel.ErrFull
	}
	return nil
}

// metNoSpace reports whether the disk may have refused to grow a file.
func (u *user) metNoSpace() bool {
	return u.bounded() || u.fault != nil && errors.Is(u.fault.err, disk.ErrNoSpace)
}
