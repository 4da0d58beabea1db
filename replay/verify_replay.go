package replay

import (
	"errors"
	"slices"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// retrace folds a log from its oldest frame, with no region to start from. Where
// it passes a region's position it compares the two states, and takes the region's
// unless they contradict each other: that may know what damage has hidden.
type retrace struct {
	fold
	log     *logCheck
	regions []*savedRegion
	ahead   []*savedRegion // those not yet passed
	end     wal.Position   // of the last frame
	events  uint64
	changes map[uint64]*loggedChanges

	breaches int  // of the log's, those that the next two account for
	whole    bool // no operation since the last full state can have been lost
	unbroken bool // no frame at all can have been lost
}

// loggedChanges is what the main log still holds of a view's changes.
type loggedChanges struct {
	versions spans.Set
	replayed uint64 // recovery copies the changes from this version on
}

func (l *loggedChanges) lacks(changes *Tx) bool {
	return l.versions.Hole(changes.First).From < changes.End()
}

// replay checks the main log, and sets the audit's state.
func (a *audit) replay() (*retrace, error) {
	h := &retrace{regions: a.regions}
	if a.state = (&State{}); a.id == 0 {
		return h, nil
	}
	var synced wal.Position
	if n := len(a.regions); n > 0 {
		synced = a.regions[n-1].Position
	}
	log, err := a.checkLog("", "", synced, h)
	if err != nil {
		return nil, err
	}
	h.pass(log.tail.End)
	a.log, a.state = log, h.state
	a.count(log)

	r, kept := &a.report, spans.Span{From: h.state.Oldest, To: h.state.Next}
	r.Oldest, r.Next, r.Events = kept.From, kept.To, h.events
	var named spans.Set
	r.Damage = append(r.Damage, log.problems(kept, &named)...)
	h.gaps = nil
	for lost := range log.held.Holes(kept) {
		r.Lost = append(r.Lost, GapError(lost))
		if h.state.hasRecorded(lost) {
			continue
		}
		h.gaps = append(h.gaps, GapError(lost))
		if named.Add(lost) > 0 {
			a.found(Problem{Kind: BadFrames, File: h.nameOfMissing(lost.From), Reason: "a segment is missing", Lost: (*GapError)(&lost)})
		}
	}
	var damage []wal.DamageError
	for _, b := range log.breaches {
		damage = append(damage, b.DamageError)
	}
	h.finish(wal.Tail{Damage: damage})
	return h, nil
}

// hasRecorded reports whether a gap is counted in Lost. A full list of gaps has
// forgotten its earliest.
func (s *State) hasRecorded(gap spans.Span) bool {
	if s.Gaps.Ranges() >= maxGaps && gap.From < s.Gaps.Hole(0).To {
		return true
	}
	return s.Gaps.Hole(gap.From).From >= gap.To
}

func (h *retrace) nameOfMissing(offset uint64) string {
	for _, r := range slices.Backward(h.regions) {
		if r.contradiction == nil && len(r.State.Index) > 0 {
			return missingName(r.State.Locate(offset, 0).From)
		}
	}
	return "*.seg"
}

func (h *retrace) start(log *logCheck) {
	fromZero := len(log.segments) > 0 && log.segments[0].Start == 0
	*h = retrace{
		fold: fold{state: &State{}, anchored: fromZero, vouched: map[uint64]wal.Position{}},
		log:  log, regions: h.regions, ahead: h.regions, changes: map[uint64]*loggedChanges{},
		whole: fromZero, unbroken: true,
	}
}

func (h *retrace) visit(f wal.Frame, t *Tx) {
	if h.pass(f.At); t.isFiller() || h.anchored && t.First != h.state.Next {
		h.whole, h.unbroken = false, false
	}
	_ = h.fold.visit(f) // it never fails
	h.end, h.events = f.End, h.events+uint64(t.Count)
	if len(t.Ops) == 0 {
		return
	}
	for op := range t.Ops.All() {
		h.whole = h.whole || op.Kind == OpState
		if op.Kind != OpChange {
			continue
		}
		if changes, err := DecodeTx(op.Data); err == nil {
			h.changesOf(op.ID).versions.Add(spans.Span{From: changes.First, To: changes.End()})
		}
	}
}

func (h *retrace) changesOf(view uint64) *loggedChanges {
	if h.changes[view] == nil {
		h.changes[view] = &loggedChanges{}
	}
	return h.changes[view]
}

// pass meets the regions up to a position.
func (h *retrace) pass(upTo wal.Position) {
	if n := len(h.log.breaches); n > h.breaches {
		h.breaches, h.whole, h.unbroken = n, false, false
	}
	for ; len(h.ahead) > 0 && h.ahead[0].Position <= upTo; h.ahead = h.ahead[1:] {
		r := h.ahead[0]
		if r.contradiction = h.compare(r.Checkpoint); r.contradiction != nil {
			continue
		}
		own, _ := DecodeCheckpoint(r.Encode()) // a copy, since the fold changes it
		own.State.Index = h.state.Index
		h.state, h.anchored, h.whole = own.State, true, true
		h.state.pruneIndex()
		for _, v := range h.state.Views {
			h.vouched[v.ID], h.changesOf(v.ID).replayed = r.Position, v.Version
		}
	}
}

// compare returns how a region contradicts the fold, which stands at its position.
func (h *retrace) compare(r Checkpoint) error {
	ours, theirs := h.state, r.State
	switch {
	case h.end == 0:
		return nil // the log no longer has a frame before it
	case h.end > r.Position:
		return errors.New("its position is inside a frame")
	case theirs.Next < ours.Next || theirs.Next > ours.Next && h.whole:
		return errors.New("its next offset is not the log's")
	case h.unbroken && !sameIndex(ours.Index, theirs.Index):
		return errors.New("its index of segments is not the log's")
	case !h.whole:
		return nil
	}
	// A log without room for the state has none for acknowledgements either, which
	// then are in the region alone.
	const sealAndHeader = 128
	size := wal.FrameSize(TxHeaderSize+len(Ops(nil).Append(theirs.Op()))) + sealAndHeader
	if s, ok := h.log.segmentAt(r.Position); !ok || s.End()-r.Position < wal.Position(size) {
		return nil
	}
	return difference(ours, theirs)
}

// sameIndex compares the stretch of log that both indexes cover.
func sameIndex(a, b []IndexEntry) bool {
	if len(a) == 0 || len(b) == 0 {
		return len(a) == len(b)
	}
	n := min(len(a), len(b))
	return slices.Equal(a[len(a)-n:], b[len(b)-n:])
}

// difference leaves out what recovery adds to a state by itself: gaps and health.
func difference(a, b *State) error {
	sameConsumer := func(a, b *Consumer) bool {
		return a.ID == b.ID && a.Name == b.Name && a.Pending == b.Pending && a.Start == b.Start &&
			slices.Equal(a.Note, b.Note) && slices.Equal(appendSet(nil, &a.Acked), appendSet(nil, &b.Acked))
	}
	sameView := func(a, b *View) bool {
		return a.ID == b.ID && a.Name == b.Name && a.Kind == b.Kind && a.Version == b.Version
	}
	switch {
	case a.Oldest != b.Oldest || a.Dropped != b.Dropped:
		return errors.New("its oldest offset is not the log's")
	case a.Limits != b.Limits || a.Sealed != b.Sealed:
		return errors.New("its settings are not the log's")
	case !slices.EqualFunc(a.Consumers, b.Consumers, sameConsumer):
		return errors.New("its consumers are not the log's")
	case !slices.EqualFunc(a.Views, b.Views, sameView):
		return errors.New("its views are not the log's")
	}
	return nil
}
