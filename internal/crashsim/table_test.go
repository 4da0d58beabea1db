package crashsim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

var (
	tableNames = []string{"counts", "positions"}
	tableKeys  = []string{"", "k1", "k2", "k3", "k4", "k5"}
	// The largest make snapshots outgrow their files.
	valueSizes = []int{0, 20, 20, 300, 300, 900, 900, 4000}
)

func contents(c *changelog.Copy) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range c.Range(nil, nil) {
		data[string(key)] = value
	}
	return data
}

// lookAtTables restores every table. It reports false if it could not.
func (u *user) lookAtTables(seen *sight) bool {
	defer func(doing string) { u.doing = doing }(u.doing)
	u.doing = restoring
	for _, view := range seen.Views {
		var full error
		if view.Version == 0 { // its files may be yet to make
			full = u.ifFull()
		}
		t, err := changelog.OpenTable(u.ch, view.Name)
		if !u.succeeded(err, full) {
			if full != nil && errors.Is(err, full) {
				continue
			}
			return false
		}
		if r := t.Restored(); r.New || r.Lost > 0 || r.Version != view.Version {
			u.failf("table %s, of version %d, was restored as %+v", view.Name, view.Version, r)
		}
		u.tables[view.Name], seen.data[view.Name] = t, contents(t.Copy())
	}
	return true
}

func tableDifference(seen *sight, s *state) string {
	if len(seen.Views) != len(s.tables) {
		return "the tables differ"
	}
	for _, view := range seen.Views {
		t, exists := s.tables[view.Name]
		if !exists || view.Damaged || view.Version != uint64(len(t.changes)) {
			return fmt.Sprintf("table %s is not sound at version %d", view.Name, len(t.changes))
		}
		if data, opened := seen.data[view.Name]; opened && !sameData(data, t.data) {
			return "table " + view.Name + " holds other data"
		}
	}
	return ""
}

// reached returns the oldest entry in which an open table has a version, or a later.
func (u *user) reached(name string, version uint64) (entry[*state], bool) {
	serial := u.ledger.head().tables[name].serial
	return u.ledger.first(func(s *state) bool {
		return s.tables[name].serial == serial && uint64(len(s.tables[name].changes)) >= version
	})
}

// checkTable requires a table to show the state after one whole, committed transaction.
func (u *user) checkTable(name string) {
	shown := u.tables[name].Copy()
	e, ok := u.reached(name, shown.Version())
	if !ok || uint64(len(e.state.tables[name].changes)) != shown.Version() || !sameData(contents(shown), e.state.tables[name].data) {
		u.failf("table %s shows version %d, which is stale, partial or wrong", name, shown.Version())
		return
	}
	u.commit(e.number)
}

// checkFeed reads a table's changes from some version, or the oldest that is left.
// What a feed yields survives a power cut.
func (u *user) checkFeed(name string) {
	committed := u.tables[name].Copy().Version()
	from := u.rand.Uint64N(committed + 1)
	reached, err := u.readFeed(name, from)
	if trimmed, ok := errors.AsType[*channel.RangeError](err); ok && reached == from && from < trimmed.Oldest {
		from = trimmed.Oldest
		reached, err = u.readFeed(name, from)
	}
	if u.succeeded(err) && reached != committed {
		u.failf("the feed of %s ends at version %d, and not %d", name, reached, committed)
	}
	if e, ok := u.reached(name, reached); ok && reached > from {
		u.ledger.markSynced(e.number)
	}
}

func (u *user) readFeed(name string, version uint64) (uint64, error) {
	want := u.ledger.head().tables[name].changes
	for c, err := range u.tables[name].Changes(background, version) {
		if err != nil {
			return version, err
		}
		if version >= uint64(len(want)) || c.Version != version+1 || string(c.Key) != want[version].key ||
			c.Deleted != (want[version].value == nil) || !bytes.Equal(c.Value, want[version].value) {
			u.failf("the feed of %s yields a wrong change after version %d", name, version)
			break
		}
		version++
	}
	return version, nil
}

func (u *user) newChanges() map[string][]change {
	changes := map[string][]change{}
	for _, name := range namesOf(u.tables) {
		for range u.rand.IntN(4) {
			c := change{key: pick(u.rand, tableKeys...)}
			if u.rand.IntN(4) > 0 {
				c.value = u.shared.payload(u.rand, min(pick(u.rand, valueSizes...), slices.Max(u.eventSizes)))
			}
			changes[name] = append(changes[name], c)
		}
	}
	return changes
}

// applyChanges also requires the transaction to see every one before it.
func (u *user) applyChanges(tx *channel.Tx, before *state, changes map[string][]change) (err error) {
	for _, name := range namesOf(changes) {
		t, key := u.tables[name], changes[name][0].key
		want, exists := before.tables[name].data[key]
		if got, ok := t.GetTx(tx, []byte(key)); ok != exists || !bytes.Equal(got, want) {
			u.failf("an update reads a stale value from table %s", name)
		}
		for _, c := range changes[name] {
			if c.value == nil {
				err = errors.Join(err, t.Delete(tx, []byte(c.key)))
			} else {
				err = errors.Join(err, t.Set(tx, []byte(c.key), c.value))
			}
		}
	}
	return err
}

// changeTables is administer for a call that logs a change and then goes on to the
// table's files, so that it can fail and yet have made the change.
func (u *user) changeTables(name string, edit func(*state), call func() error, allowed ...error) {
	u.administer(edit, func() error {
		err := call()
		if _, want := u.ledger.head().tables[name]; err != nil && want == slices.Contains(changelog.Tables(u.ch), name) {
			return errors.Join(err, channel.ErrOutcomeUnknown)
		}
		return err
	}, allowed...)
}

func (u *user) openTable() {
	name := pick(u.rand, tableNames...)
	open := func() error {
		t, err := changelog.OpenTable(u.ch, name)
		if err == nil {
			u.tables[name] = t
		}
		return err
	}
	if _, exists := u.ledger.head().tables[name]; !exists {
		created := table{serial: u.shared.nextSerial(), data: map[string][]byte{}}
		u.changeTables(name, func(s *state) { s.tables[name] = created }, open, u.ifFull())
	} else if u.tables[name] == nil {
		u.succeeded(open(), u.ifFull())
	}
}

func (u *user) dropTable() {
	name := pick(u.rand, tableNames...)
	if _, exists := u.ledger.head().tables[name]; !exists {
		return
	}
	u.changeTables(name, func(s *state) { delete(s.tables, name) }, func() error { return changelog.DropTable(background, u.ch, name) })
	if _, exists := u.ledger.head().tables[name]; !exists {
		delete(u.tables, name)
	}
}

// withTable calls use with the name of an open table, or else opens one.
func withTable(use func(*user, string)) func(*user) {
	return func(u *user) {
		if len(u.tables) == 0 {
			u.openTable()
			return
		}
		use(u, pick(u.rand, namesOf(u.tables)...))
	}
}

func (u *user) snapshot(name string) {
	u.overlapped(func() { u.succeeded(u.tables[name].Snapshot(background), u.ifFull()) })
}
