package crashsim

import (
	"slices"
	"time"
)

// ledger is the oracle: the state after each transaction that a crash may be the
// last to keep, oldest first. It is kept outside what it judges.
//
// The first state survives a power cut, and the state numbered committed survives
// kill -9. The last may belong to a call that has yet to return.
type ledger[State any] struct {
	entries   []entry[State]
	committed int
}

type entry[State any] struct {
	number int
	state  State
	due    time.Duration // the uptime by which it must be synced, or zero
}

func newLedger[State any](s State) ledger[State] {
	return ledger[State]{entries: []entry[State]{{state: s}}}
}

func (g *ledger[State]) head() State { return g.entries[len(g.entries)-1].state }
func (g *ledger[State]) last() int   { return g.entries[len(g.entries)-1].number }

func (g *ledger[State]) propose(s State) {
	g.entries = append(g.entries, entry[State]{number: g.last() + 1, state: s})
}

// retract follows an error that means "not stored".
func (g *ledger[State]) retract() { g.entries = g.entries[:len(g.entries)-1] }

func (g *ledger[State]) markCommitted(number int) { g.committed = max(g.committed, number) }

func (g *ledger[State]) markSynced(number int) {
	g.markCommitted(number)
	g.entries = g.entries[max(number-g.entries[0].number, 0):]
}

func (g *ledger[State]) setDeadline(uptime time.Duration) { g.entries[len(g.entries)-1].due = uptime }

// passDeadlines needs every job that was due by then to have run.
func (g *ledger[State]) passDeadlines(uptime time.Duration) {
	for _, e := range g.entries {
		if e.due != 0 && e.due <= uptime {
			g.markSynced(e.number)
		}
	}
}

// first returns the oldest entry whose state satisfies a condition.
func (g *ledger[State]) first(satisfies func(State) bool) (e entry[State], ok bool) {
	if i := slices.IndexFunc(g.entries, func(e entry[State]) bool { return satisfies(e.state) }); i >= 0 {
		return g.entries[i], true
	}
	return e, false
}

func (g *ledger[State]) afterCrash(powerCut bool) ledger[State] {
	after := ledger[State]{entries: slices.Clone(g.entries), committed: g.committed}
	if powerCut {
		after.committed = g.entries[0].number
	}
	return after
}

// allowed returns the entries that recovery may yield.
func (g *ledger[State]) allowed() []entry[State] { return g.entries[g.committed-g.entries[0].number:] }

// match returns the newest allowed state that has no difference from what was
// recovered, or else each one's difference.
func (g *ledger[State]) match(difference func(State) string) (s State, differences []string) {
	for _, e := range slices.Backward(g.allowed()) {
		d := difference(e.state)
		if d == "" {
			return e.state, nil
		}
		differences = append(differences, d)
	}
	return s, slices.Compact(differences)
}
