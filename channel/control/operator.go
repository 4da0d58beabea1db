package control

import (
	"context"
	"fmt"
	"io"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
)

// Operator runs operations on one channel.
type Operator interface {
	// Do plans a change, and makes it if the request says so. One that has been
	// made survives a power cut.
	Do(ctx context.Context, r Request) (Outcome, error)
	// Stats is [channel.Channel.Stats].
	Stats(ctx context.Context) (channel.Stats, error)
	// Backup is [backup.Write].
	Backup(ctx context.Context, w io.Writer) (backup.Summary, error)
}

// Request is one change: exactly one of its fields but Execute is set.
type Request struct {
	Seek           *Seek  `json:"seek,omitempty"`
	Skip           *Skip  `json:"skip,omitempty"`
	DeleteConsumer string `json:"delete_consumer,omitempty"`
	DeleteView     string `json:"delete_view,omitempty"`
	// Limits is as for [channel.Channel.SetLimits].
	Limits *channel.Limits `json:"limits,omitempty"`
	// Execute makes the change. Without it, the request only plans, and works on a
	// read-only channel.
	Execute bool `json:"execute"`
}

// Outcome is the plan of a change.
type Outcome struct {
	// Action says what is to be done.
	Action string `json:"action"`
	// Changes are the figures that it changes.
	Changes []Change `json:"changes"`
	// Notes are consequences that an operator should know of.
	Notes []string `json:"notes"`
	// Needed is false if all is as asked already.
	Needed bool `json:"needed"`
	// Executed is true if the change was made.
	Executed bool `json:"executed"`
}

// Change is a figure before and after. Field is its name in the JSON of [channel.Stats].
type Change struct {
	Field string `json:"field"`
	From  int64  `json:"from"`
	To    int64  `json:"to"`
}

// plan is an operation that has been checked against the channel's figures.
type plan struct {
	Outcome
	execute func(context.Context) error // nil if there is nothing to do
}

func newPlan(format string, args ...any) *plan {
	return &plan{Outcome: Outcome{Action: fmt.Sprintf(format, args...), Changes: []Change{}, Notes: []string{}}}
}

func (p *plan) change(field string, from, to int64) {
	if from != to {
		p.Changes = append(p.Changes, Change{Field: field, From: from, To: to})
	}
}

func (p *plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Local returns the operator of a channel that this process has open.
func Local(ch *channel.Channel) Operator { return local{ch} }

type local struct{ ch *channel.Channel }

func (l local) Stats(context.Context) (channel.Stats, error) { return l.ch.Stats(), nil }

func (l local) Backup(ctx context.Context, w io.Writer) (backup.Summary, error) {
	return backup.Write(ctx, l.ch, w)
}

func (l local) Do(ctx context.Context, r Request) (Outcome, error) {
	p, err := r.plan(l.ch)
	if err != nil {
		return Outcome{}, err
	}
	if p.Needed = p.execute != nil; p.Needed && r.Execute {
		if err := p.execute(ctx); err != nil {
			return Outcome{}, fmt.Errorf("%s: %w", p.Action, err)
		}
		p.Executed = true
	}
	return p.Outcome, nil
}

func (r Request) plan(ch *channel.Channel) (*plan, error) {
	var asked []func(*channel.Channel) (*plan, error)
	if r.Seek != nil {
		asked = append(asked, r.Seek.plan)
	}
	if r.Skip != nil {
		asked = append(asked, r.Skip.plan)
	}
	if r.DeleteConsumer != "" {
		asked = append(asked, consumerDeletion(r.DeleteConsumer).plan)
	}
	if r.DeleteView != "" {
		asked = append(asked, viewDeletion(r.DeleteView).plan)
	}
	if r.Limits != nil {
		asked = append(asked, limitsChange(*r.Limits).plan)
	}
	if len(asked) != 1 {
		return nil, fmt.Errorf("%w: a request names one change, and this one names %d", channel.ErrInvalid, len(asked))
	}
	return asked[0](ch)
}
