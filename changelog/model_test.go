package changelog_test

import (
	"errors"
	"flag"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
)

// model runs two tables beside plain lists of their changes. The machine is simulated,
// so background work happens only as an action, and a seed reproduces a run.
type model struct {
	machine *sim.Machine
	opts    channel.Options
	ch      *channel.Channel
	tables  [2]*modelTable
	copies  []modelCopy
	trims   *int
}

type modelTable struct {
	*changelog.Table
	name    string
	history []changelog.Change
	ends    []int // the versions at which transactions end
	shown   int   // the least version that is known to be committed
	synced  int   // and to survive a power cut
	feed    *modelFeed
}

// modelFeed is a loop that is paused between changes.
type modelFeed struct {
	next func() (changelog.Change, error, bool)
	stop func()
	at   int
}

type modelCopy struct {
	*changelog.Copy
	want plain
}

type plain map[string]string

func fold(history []changelog.Change) plain {
	p := plain{}
	for _, c := range history {
		if p[string(c.Key)] = string(c.Value); c.Deleted {
			delete(p, string(c.Key))
		}
	}
	return p
}

func (p plain) where(keep func(key string) bool) (list []string) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if keep(key) {
			list = append(list, key+"="+p[key])
		}
	}
	return list
}

// keys share stems that end around the bytes which the tree compares in its nodes.
var keys = rapid.Custom(func(t *rapid.T) []byte {
	stem := rapid.SampledFrom([]string{"", "", "aaaaaaa", "aaaaaaaaaa\x00"}).Draw(t, "stem")
	return append([]byte(stem), rapid.SliceOfN(rapid.SampledFrom([]byte{0, 'a', 'b', 0xff}), 0, 3).Draw(t, "rest")...)
})

type entries = iter.Seq2[[]byte, []byte]

// compare checks one way of reading a table against the map.
func (p plain) compare(t *rapid.T, get func([]byte) ([]byte, bool), between func(from, to []byte) entries, prefix func([]byte) entries) {
	a, b := keys.Draw(t, "a"), keys.Draw(t, "b")
	value, ok := get(a)
	want, wantOK := p[string(a)]
	same(t, "found", [2]bool{ok, value != nil}, [2]bool{wantOK, wantOK})
	same(t, "the value", string(value), want)
	sameList(t, "all", pairs(between(nil, nil)), p.where(func(string) bool { return true })...)
	sameList(t, "the range", pairs(between(a, b)), p.where(func(k string) bool { return k >= string(a) && (len(b) == 0 || k < string(b)) })...)
	sameList(t, "the prefix", pairs(prefix(a)), p.where(func(k string) bool { return strings.HasPrefix(k, string(a)) })...)
}

func TestModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		expect(t, flag.Set("rapid.seed", "1"), nil)
	}
	expect(t, flag.Set("rapid.steps", "80"), nil)
	t.Logf("-rapid.seed=%s", flag.Lookup("rapid.seed").Value)
	trims := 0
	rapid.Check(t, func(t *rapid.T) {
		m := &model{tables: [2]*modelTable{{name: "one"}, {name: "two"}}, trims: &trims}
		m.opts = channel.Options{SegmentSize: 4096, AsyncDelay: time.Second}
		if rapid.Bool().Draw(t, "encrypted") {
			m.opts.Keys = []channel.Key{{ID: 1, Secret: [32]byte{1}}}
		}
		m.open(t, sim.NewDisk(1))
		defer m.stopFeeds()
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "update": m.update, "update 2": m.update, "update 3": m.update, "update 4": m.update,
			"snapshot": m.snapshot, "snapshot 2": m.snapshot, "work": m.work, "copy": m.copy,
			"changes": m.changes, "follow": m.follow, "read only": m.readOnly, "restart": m.restart,
		})
		expect(t, m.ch.Close(), nil)
	})
	if trims == 0 && !t.Failed() {
		t.Error("no run met a trimmed changelog")
	}
}

func (m *model) open(t *rapid.T, d *sim.Disk) {
	m.machine = sim.NewMachine(d, rapid.Uint64().Draw(t, "machine"))
	m.opts.Host = m.machine.Host()
	m.opts.Codec = rapid.SampledFrom([]channel.Codec{channel.NoCodec, channel.NoCodec, channel.S2}).Draw(t, "codec")
	m.opts.SyncInterval = rapid.SampledFrom([]time.Duration{0, 0, time.Second}).Draw(t, "SyncInterval")
	var err error
	m.ch, err = channel.Open("/ch", m.opts)
	expect(t, err, nil)
	for _, table := range m.tables {
		isNew := table.Table == nil
		table.Table, err = changelog.OpenTable(m.ch, table.name)
		expect(t, err, nil)
		same(t, "New", table.Restored().New, isNew)
	}
}

func (m *model) draw(t *rapid.T) *modelTable { return m.tables[rapid.IntRange(0, 1).Draw(t, "table")] }

func (m *model) update(t *rapid.T) {
	before := [2]int{len(m.tables[0].history), len(m.tables[1].history)}
	outcome := rapid.SampledFrom([]string{"commit", "commit", "async", "async", "error", "panic"}).Draw(t, "outcome")
	fn := func(tx *channel.Tx) error {
		for range rapid.IntRange(0, 6).Draw(t, "changes") {
			m.draw(t).change(t, tx)
		}
		m.check(t) // no other reader sees any of it
		switch outcome {
		case "error":
			return errGiveUp
		case "panic":
			panic(errGiveUp)
		}
		return nil
	}
	switch outcome {
	case "commit":
		expect(t, m.ch.Update(ctx, fn), nil)
	case "async":
		_, err := m.ch.UpdateAsync(ctx, fn)
		expect(t, err, nil)
	default:
		expect(t, recovered(func() error { return m.ch.Update(ctx, fn) }), errGiveUp)
	}
	for i, table := range m.tables {
		if outcome == "error" || outcome == "panic" {
			table.history = table.history[:before[i]]
		}
		table.ends = append(table.ends, len(table.history))
		if outcome == "commit" {
			if table.shown = len(table.history); m.opts.SyncInterval == 0 {
				table.synced = table.shown
			}
		}
	}
}

// recovered turns a panic with errGiveUp into that error.
func recovered(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			if err, _ = p.(error); !errors.Is(err, errGiveUp) {
				panic(p)
			}
		}
	}()
	return fn()
}

func (m *modelTable) change(t *rapid.T, tx *channel.Tx) {
	c := changelog.Change{Version: uint64(len(m.history) + 1), Key: keys.Draw(t, "key"), Deleted: rapid.IntRange(0, 3).Draw(t, "kind") == 3}
	if c.Deleted {
		expect(t, m.Delete(tx, c.Key), nil)
	} else {
		c.Value = []byte(strings.Repeat(describe(c), rapid.SampledFrom([]int{100, 0, 1, 400}).Draw(t, "size")))
		expect(t, m.Set(tx, c.Key, c.Value), nil)
	}
	m.history = append(m.history, c)
	if rapid.Bool().Draw(t, "read") {
		fold(m.history).compare(t,
			func(key []byte) ([]byte, bool) { return m.GetTx(tx, key) },
			func(from, to []byte) entries { return m.RangeTx(tx, from, to) },
			func(prefix []byte) entries { return m.PrefixTx(tx, prefix) })
	}
}

// admit checks that a version is one that the table may show, and returns it.
func (m *modelTable) admit(t *rapid.T, version uint64, least int) int {
	if v := int(version); v < least || v > 0 && !slices.Contains(m.ends, v) {
		t.Fatalf("table %s is at version %d, want the end of a transaction from %d on: %v", m.name, v, least, m.ends)
	}
	return int(version)
}

func (m *model) check(t *rapid.T) {
	for _, v := range m.ch.Stats().Views { // not by Copy, which would change the table's sharing
		table := m.tables[slices.IndexFunc(m.tables[:], func(table *modelTable) bool { return table.name == v.Name })]
		table.shown = table.admit(t, v.Version, table.shown)
		key := keys.Draw(t, "probe")
		value, ok := table.Get(key)
		want, wantOK := fold(table.history[:table.shown])[string(key)]
		same(t, "found", ok, wantOK)
		same(t, "the value", string(value), want)
	}
}

func (m *model) copy(t *rapid.T) {
	table := m.draw(t)
	c := modelCopy{table.Copy(), fold(table.history[:table.shown])}
	same(t, "the copy's version", int(c.Version()), table.shown)
	c.want.compare(t, table.Get, table.Range, table.Prefix)
	m.copies = append(m.copies, c)
	c = m.copies[rapid.IntRange(0, len(m.copies)-1).Draw(t, "copy")]
	c.want.compare(t, c.Get, c.Range, c.Prefix)
	same(t, "the copy's length", c.Len(), len(c.want))
}

func (m *model) snapshot(t *rapid.T) { expect(t, m.draw(t).Snapshot(ctx), nil) }

func (m *model) work(t *rapid.T) {
	expect(t, m.machine.Advance(rapid.SampledFrom([]time.Duration{0, time.Second, time.Minute}).Draw(t, "time")), nil)
	same(t, "the background error", m.ch.Stats().LastError, "")
}

func (m *modelTable) described(from, to int) (list []string) {
	for _, c := range m.history[from:to] {
		list = append(list, describe(c))
	}
	return list
}

func (m *model) changes(t *rapid.T) {
	table := m.draw(t)
	after := rapid.IntRange(0, table.shown+1).Draw(t, "after")
	got, err := collect(table.Changes(ctx, uint64(after)))
	outside, isOutside := errors.AsType[*channel.RangeError](err)
	if same(t, "past the end", isOutside && outside.Asked >= outside.Oldest, after > table.shown); after > table.shown {
		return
	}
	if isOutside {
		*m.trims++
		after = int(outside.Oldest)
		got, err = collect(table.Changes(ctx, outside.Oldest))
	}
	expect(t, err, nil)
	if sameList(t, "the changes", got, table.described(after, table.shown)...); len(got) > 0 {
		table.synced = table.shown
	}
}

// follow moves a feed on by a little, so that it lags behind snapshots and trims.
func (m *model) follow(t *rapid.T) {
	table := m.draw(t)
	if table.feed == nil {
		table.feed = &modelFeed{}
		table.feed.next, table.feed.stop = iter.Pull2(table.CopyAndFollow(ctx, func(c *changelog.Copy) error {
			table.feed.at = table.admit(t, c.Version(), table.shown)
			fold(table.history[:table.feed.at]).compare(t, c.Get, c.Range, c.Prefix)
			expect(t, m.ch.Update(ctx, func(tx *channel.Tx) error { table.change(t, tx); return nil }), nil)
			table.ends = append(table.ends, len(table.history))
			return errors.Join(table.Snapshot(ctx), table.Snapshot(ctx))
		}))
	} else if table.feed.at == table.shown {
		return
	}
	c, err, _ := table.feed.next()
	expect(t, err, nil)
	same(t, "the next change", describe(c), describe(table.history[table.feed.at]))
	table.feed.at++
	table.synced = max(table.synced, table.feed.at)
}

func (m *modelTable) stopFeed() {
	if m.feed != nil {
		m.feed.stop()
		m.feed = nil
	}
}

func (m *model) stopFeeds() {
	for _, table := range m.tables {
		table.stopFeed()
	}
}

func (m *model) readOnly(t *rapid.T) {
	want := m.draw(t)
	ch, err := channel.Open("/ch", channel.Options{ReadOnly: true, Keys: m.opts.Keys, Host: m.opts.Host})
	expect(t, err, nil)
	table, err := changelog.OpenTable(ch, want.name)
	expect(t, err, nil)
	version := want.admit(t, table.Copy().Version(), want.shown)
	fold(want.history[:version]).compare(t, table.Get, table.Range, table.Prefix)
	from := version - int(table.Restored().Replayed)
	got, err := collect(table.Changes(ctx, uint64(from)))
	expect(t, err, nil)
	sameList(t, "the changes", got, want.described(from, version)...)
	expect(t, ch.Close(), nil)
}

func (m *model) restart(t *rapid.T) {
	how := rapid.SampledFrom([]string{"close", "kill", "cut", "drop"}).Draw(t, "how")
	if how == "drop" {
		m.drop(t)
		return
	}
	m.stopFeeds()
	d, seed := m.machine.Disk, rapid.Uint64().Draw(t, "crash")
	switch how {
	case "close":
		expect(t, m.ch.Close(), nil)
	case "kill":
		d = d.Kill(seed)
	case "cut":
		d = d.PowerCut(seed, sim.Mixed)
	}
	m.open(t, d)
	for _, table := range m.tables {
		least := len(table.history)
		if how == "cut" {
			least = table.synced
		}
		version := table.admit(t, table.Restored().Version, least)
		table.history, table.shown, table.synced = table.history[:version], version, version
		table.ends = slices.DeleteFunc(table.ends, func(end int) bool { return end > version })
		fold(table.history).compare(t, table.Get, table.Range, table.Prefix)
	}
}

func (m *model) drop(t *rapid.T) {
	table := m.draw(t)
	table.stopFeed()
	expect(t, changelog.DropTable(ctx, m.ch, table.name), nil)
	expect(t, table.Err(), channel.ErrNotFound)
	same(t, "the count of tables", len(changelog.Tables(m.ch)), 1)
	fresh, err := changelog.OpenTable(m.ch, table.name)
	expect(t, err, nil)
	same(t, "New", fresh.Restored().New, true)
	*table = modelTable{Table: fresh, name: table.name}
}
