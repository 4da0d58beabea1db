package main

import (
	"fmt"
	"strings"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
)

// operation is one thing that a frame does beside putting events.
type operation struct {
	Kind string `json:"kind"`
	// Name is the consumer's or the view's, or its number if it has been deleted.
	Name string `json:"name,omitempty"`
	// From and To are offsets, half open, or for a change to a view, versions.
	From *uint64 `json:"from,omitempty"`
	To   *uint64 `json:"to,omitempty"`
}

func (o operation) String() string {
	text := strings.TrimSpace(o.Kind + " " + o.Name)
	switch {
	case o.Kind == replay.OpChange.String() && o.To != nil:
		return fmt.Sprintf("%s to version %d", text, *o.To)
	case o.From != nil && o.To != nil:
		return text + " " + show.Offsets(*o.From, *o.To)
	case o.From != nil:
		return fmt.Sprintf("%s at %d", text, *o.From)
	case o.To != nil:
		return fmt.Sprintf("%s below %d", text, *o.To)
	}
	return text
}

// names maps the IDs of consumers and views, which are never reused.
type names map[uint64]string

func namesIn(state *replay.State) names {
	n := names{}
	for _, consumer := range state.Consumers {
		n[consumer.ID] = consumer.Name
	}
	for _, view := range state.Views {
		n[view.ID] = view.Name
	}
	return n
}

func (n names) of(id uint64) string {
	if name, known := n[id]; known {
		return name
	}
	return fmt.Sprint("#", id)
}

// describe also learns the names of those that the operations create.
func (n names) describe(ops replay.Ops) []operation {
	list := []operation{}
	for op := range ops.All() {
		if op.Kind == replay.OpCreate || op.Kind == replay.OpCreateView {
			n[op.ID], _, _ = strings.Cut(string(op.Data), "/")
		}
		o := operation{Kind: op.Kind.String()}
		switch op.Kind {
		case replay.OpAck:
			o.Name, o.From, o.To = n.of(op.ID), &op.A, &op.B
		case replay.OpCreate, replay.OpSeek:
			o.Name, o.From = n.of(op.ID), &op.A
		case replay.OpDelete, replay.OpNote, replay.OpCreateView, replay.OpDropView, replay.OpViewHealth:
			o.Name = n.of(op.ID)
		case replay.OpGap:
			o.From, o.To = &op.A, &op.B
		case replay.OpTrim:
			o.To = &op.A
		case replay.OpChange:
			o.Name = n.of(op.ID)
			if changes, err := replay.DecodeTx(op.Data); err == nil {
				o.From, o.To = &changes.First, new(changes.End())
			}
		}
		list = append(list, o)
	}
	return list
}
