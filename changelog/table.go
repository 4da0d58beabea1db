package changelog

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/walchan/walchan/channel"
)

// The longest key and value. Either may be empty. A longer one is [channel.ErrTooLarge].
const (
	MaxKeySize   = 64 << 10
	MaxValueSize = 16 << 20
)

// Table maps keys to values, in the keys' byte order. It is safe for concurrent use.
//
// Once its channel is closed or it is dropped, reads show its last committed state,
// and all else fails with [Table.Err].
type Table struct {
	ch       *channel.Channel
	attached *channel.Attachment
	state    state
}

// OpenTable restores the table with a name, or creates it. A table can be opened once
// for each Open of its channel: a second time is [channel.ErrAttached]. On a read-only
// channel, a table that does not exist is [channel.ErrNotFound].
func OpenTable(ch *channel.Channel, name string) (*Table, error) {
	t := &Table{ch: ch, state: state{watches: map[string]*watch{}}}
	var err error
	if t.attached, err = ch.Attach(context.Background(), name, &t.state); err != nil {
		return nil, err
	}
	if t.state.malformed != nil {
		return nil, fmt.Errorf("table %q: %w", name, t.state.malformed)
	}
	return t, nil
}

// Tables returns the names of a channel's tables, open or not, sorted.
func Tables(ch *channel.Channel) []string {
	var names []string
	for _, v := range ch.Stats().Views {
		if v.Kind == Kind {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return names
}

// DropTable deletes a table, open or not, and its files. If there is none, or the name
// is of another kind of view, that is [channel.ErrNotFound]. An Update function must
// not call it.
func DropTable(ctx context.Context, ch *channel.Channel, name string) error {
	if !slices.Contains(Tables(ch), name) {
		return fmt.Errorf("table %.140q: %w", name, channel.ErrNotFound)
	}
	return ch.DropView(ctx, name)
}

// Restored says what OpenTable restored the table from, what it passed over and why,
// and whether the table is new.
func (t *Table) Restored() channel.Restored { return t.attached.Restored() }

// Err returns [channel.ErrClosed] once the channel is closed, [channel.ErrNotFound]
// once the table is dropped, and until then nil.
func (t *Table) Err() error { return t.attached.Err() }

// Snapshot saves the table whole, as happens by itself whenever its changelog has
// outgrown the last snapshot. It shortens the next restore.
func (t *Table) Snapshot(ctx context.Context) error { return t.attached.Snapshot(ctx) }

// Get returns a key's committed value, which is nil only if there is none.
func (t *Table) Get(key []byte) (value []byte, ok bool) { return export(t.state.get(probe(key))) }

// Copy returns the committed state, for reads that must agree with each other. Its
// cost does not depend on the table's size.
func (t *Table) Copy() *Copy { return t.state.committed() }

// Range yields in order the keys from one up to, but not including, another, with their
// values. An empty to means the end. Each loop reads one [Copy], taken as it starts.
func (t *Table) Range(from, to []byte) iter.Seq2[[]byte, []byte] {
	return scan(func() *tree { return t.Copy().entries() }, from, to)
}

// Prefix is Range over the keys that start with prefix.
func (t *Table) Prefix(prefix []byte) iter.Seq2[[]byte, []byte] {
	return t.Range(prefix, prefixEnd(prefix))
}

func checkSize(what string, b []byte, limit int) error {
	if len(b) > limit {
		return fmt.Errorf("%w: a %s of %d bytes, and the limit is %d", channel.ErrTooLarge, what, len(b), limit)
	}
	return nil
}
