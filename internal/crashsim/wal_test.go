package crashsim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/wal"
)

// logUser drives package wal alone. Its states are lists of frames.
type logUser struct {
	*life
	*logSetup
	ledger  ledger[[]*frame]
	trimmed wal.Position // the frames below may be gone
	log     *wal.Log
}

type frame struct {
	payload []byte
	at      wal.Extent // zero until Append returns
}

// logSetup is shared by the lives of a run.
type logSetup struct {
	source
	segmentSizes []int64
	payloadSizes []int
}

func logWorkload(name string, segmentSizes []int64, payloadSizes []int) workload {
	return workload{name: name, newSubject: func() subject {
		return &logUser{logSetup: &logSetup{segmentSizes: segmentSizes, payloadSizes: payloadSizes}, ledger: newLedger[[]*frame](nil)}
	}}
}

func (u *logUser) afterCrash(powerCut bool) subject {
	return &logUser{logSetup: u.logSetup, ledger: u.ledger.afterCrash(powerCut), trimmed: u.trimmed}
}

func (u *logUser) before(sim.Call) {
	if open := u.Disk.Usage().Open; open > maxOpenFiles {
		u.failf("%d files are open", open)
	}
}

func (u *logUser) start(l *life) bool {
	u.life = l
	var err error
	if u.log, err = wal.Open(dir, wal.Options{SegmentSize: pick(u.rand, u.segmentSizes...), Host: u.Host()}); !u.succeeded(err) {
		return false
	}
	if damage := u.log.Recovery().Damage; len(damage) > 0 {
		u.failf("recovery reports damage: %+v", damage)
	}
	found, ok := u.readAll()
	if !ok {
		u.succeeded(u.log.Close())
		return false
	}
	if _, differences := u.ledger.match(func(want []*frame) string { return u.difference(found, want) }); differences != nil {
		u.failf("recovery yields no allowed prefix: %q", differences)
	}
	u.ledger = newLedger(found)
	return true
}

func (u *logUser) readAll() (found []*frame, ok bool) {
	for r := u.log.NewReader(u.log.First()); ; {
		f, err := r.Next(u.log.End())
		if errors.Is(err, io.EOF) {
			return found, true
		} else if errors.Is(err, wal.ErrTrimmed) && u.injected != nil || !u.succeeded(err) { // a trim failed half-way
			return nil, false
		}
		found = append(found, &frame{payload: bytes.Clone(f.Payload), at: f.Extent})
	}
}

func (u *logUser) difference(found, want []*frame) string {
	gone := len(want) - len(found)
	if gone < 0 || gone > 0 && (want[gone-1].at.End == 0 || want[gone-1].at.End > u.trimmed) {
		return fmt.Sprintf("there are %d frames, and not %d", len(found), len(want))
	}
	for i, f := range want[gone:] {
		if !bytes.Equal(found[i].payload, f.payload) || f.at.End != 0 && f.at != found[i].at {
			return fmt.Sprintf("the frame at %d differs", found[i].at.At)
		}
	}
	return ""
}

var logActions = []action[*logUser]{
	{"append", 30, (*logUser).append},
	{"sync", 8, (*logUser).sync},
	{"trim", 4, (*logUser).trim},
	{"job", 6, func(u *logUser) { u.Step() }},
	{"read", 1, (*logUser).read},
	{"roll", 1, func(u *logUser) { u.succeeded(u.log.Roll(background, wal.MinSegmentSize, wal.MinSegmentSize)) }},
	{"shrink", 1, func(u *logUser) { u.succeeded(u.log.Shrink()) }},
	{"write-back", 2, func(u *logUser) { u.Disk.WriteBack() }},
}

func (u *logUser) step() { takeStep(u.life, u, logActions) }

func (u *logUser) append() {
	payload := u.payload(u.rand, pick(u.rand, u.payloadSizes...))
	before := slices.Clip(u.ledger.head())
	u.ledger.propose(append(before, &frame{payload: payload}))
	at, err := u.log.Append(background, payload[:len(payload)/2], payload[len(payload)/2:])
	if u.ledger.retract(); u.succeeded(err) {
		u.ledger.propose(append(before, &frame{payload: payload, at: at}))
		u.ledger.markCommitted(u.ledger.last())
	}
}

func (u *logUser) sync() {
	e := pick(u.rand, u.ledger.entries...)
	if len(e.state) > 0 && u.succeeded(u.log.Sync(background, e.state[len(e.state)-1].at.End)) {
		u.ledger.markSynced(e.number)
	}
}

func (u *logUser) trim() {
	if frames := u.ledger.head(); len(frames) > 0 {
		below := frames[len(frames)-1-u.rand.IntN(min(len(frames), 6))].at.End
		u.trimmed = max(u.trimmed, min(below, u.log.Synced()))
		u.succeeded(u.log.Trim(below))
	}
}

func (u *logUser) read() {
	if found, ok := u.readAll(); ok {
		if d := u.difference(found, u.ledger.head()); d != "" {
			u.failf("%s", d)
		}
	}
}

func (u *logUser) stop() {
	if u.succeeded(u.log.Close()) {
		u.ledger.markSynced(u.ledger.last())
	}
}
