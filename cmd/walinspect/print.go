package main

import (
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/record"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// print writes a result as JSON, or else has text write it for a person.
func (c *call) print(result any, text func()) {
	if c.json {
		c.out.JSON(result)
	} else {
		text()
	}
}

// printList writes a list as JSON Lines, or else has table write it.
func printList[T any](c *call, list []T, table func(*show.Output, []T)) {
	if !c.json {
		table(c.out, list)
		return
	}
	for _, item := range list {
		c.out.JSON(item)
	}
}

// printEvent writes an event's record, or else its body.
func (c *call) printEvent(e *channel.Event) {
	if c.json {
		c.out.JSON(record.Of(e))
	} else {
		c.out.Raw(e.Body)
	}
}

// rows is printList for a list too long to hold.
type rows struct {
	out   *show.Output
	table *show.Table // nil for JSON
}

func (c *call) newRows(headings ...any) *rows {
	if c.json {
		return &rows{out: c.out}
	}
	return &rows{out: c.out, table: c.out.Table(headings...)}
}

// add writes an item or its cells, and returns the output's error.
func (r *rows) add(item any, cells ...any) error {
	if r.table == nil {
		r.out.JSON(item)
	} else {
		r.table.Row(cells...)
	}
	return r.out.Err()
}

func (r *rows) end() {
	if r.table != nil {
		r.table.End()
	}
}

// warn writes to standard error, after what has been printed so far.
func (c *call) warn(format string, args ...any) {
	_ = c.out.Flush() // the last Flush reports it
	warn(c.Command, format, args...)
}

// noteDamage reports damage, and has the verb exit with that once it has done its work.
func (c *call) noteDamage(what error) {
	c.warn("%v", what)
	c.damaged = true
}

// noteRecovery reports the damage that a recovery has stepped over.
func (c *call) noteRecovery(r channel.Recovery) {
	for i := range r.Damage {
		c.noteDamage(&r.Damage[i])
	}
}
