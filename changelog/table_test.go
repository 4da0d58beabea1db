package changelog_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
)

func TestOpenTable_Refusals(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	for _, name := range []string{"", ".", "..", "../t", "a/b", `a\b`, "a b", "t\r", "\ufefft", "a\x00", strings.Repeat("x", 129)} {
		_, err := changelog.OpenTable(f.ch, name)
		expect(t, err, channel.ErrInvalid)
		expect(t, changelog.DropTable(ctx, f.ch, name), channel.ErrNotFound)
	}
	_, err := changelog.OpenTable(f.ch, "t")
	expect(t, err, channel.ErrAttached)
	sameList(t, "the tables", changelog.Tables(f.ch), "t")
	f.close()
	_, err = changelog.OpenTable(f.ch, "u")
	expect(t, err, channel.ErrClosed)
}

func TestOpenTable_ReadOnly(t *testing.T) {
	live := open(t, t.TempDir(), channel.Options{})
	live.set("k", "v")
	f := open(t, live.dir, channel.Options{ReadOnly: true})
	sameList(t, "the table", f.all(), "k=v")
	expect(t, f.trySet("k", "w"), channel.ErrReadOnly)
	expect(t, f.Snapshot(ctx), channel.ErrReadOnly)
	expect(t, changelog.DropTable(ctx, f.ch, "t"), channel.ErrReadOnly)
	_, err := changelog.OpenTable(f.ch, "absent")
	expect(t, err, channel.ErrNotFound)
	got, err := collect(f.Follow(ctx, 0))
	expect(t, err, channel.ErrReadOnly)
	sameList(t, "the changes", got, "1 k=v")
}

// At each of a reader's calls to the disk in turn, the writer gets ahead: by a little,
// or by so much that it snapshots and trims all that the reader has seen.
func TestOpenTable_ReadOnlyBesideAWriter(t *testing.T) {
	for _, burst := range []int{5, 40} {
		for at, calls := 1, 1; at <= calls; at++ {
			live := simulate(t, channel.Options{SegmentSize: 16 << 10, Consumers: []string{"c"}})
			live.count(15)
			ch := openChannel(t, live.dir, channel.Options{ReadOnly: true, Host: live.machine.Host()})
			calls = 0
			live.machine.Disk.SetHook(func(sim.Call) error {
				if calls++; calls == at {
					live.count(burst)
					calls = at
				}
				return nil
			})
			table, err := changelog.OpenTable(ch, "t")
			expect(t, err, nil)
			version := max(table.Copy().Version(), 15)
			sameList(t, "the table", pairs(table.Range(nil, nil)), fmt.Sprint("n=", version, padding))
			got, err := collect(table.Changes(ctx, version-4))
			if _, trimmed := errors.AsType[*channel.RangeError](err); !trimmed {
				expect(t, err, nil)
				same(t, "the count of changes", len(got), 4)
			}
			for i, change := range got {
				same(t, "the change", change, counted(version-3+uint64(i)))
			}
			live.machine.Disk.SetHook(nil)
		}
	}
}

func TestSet_Limits(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	key, value := strings.Repeat("k", changelog.MaxKeySize), strings.Repeat("v", changelog.MaxValueSize)
	for _, bad := range []func(*channel.Tx) error{
		func(tx *channel.Tx) error { return f.Set(tx, []byte(key+"k"), nil) },
		func(tx *channel.Tx) error { return f.Set(tx, nil, []byte(value+"v")) },
		func(tx *channel.Tx) error { return f.Delete(tx, []byte(key+"k")) },
	} {
		expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
			expect(t, f.Set(tx, []byte("before"), nil), nil)
			expect(t, bad(tx), channel.ErrTooLarge)
			return nil // the Update fails all the same
		}), channel.ErrTooLarge)
	}
	_, _, err := f.Watch(ctx, []byte(key+"k"), nil)
	expect(t, err, channel.ErrTooLarge)
	f.set(key, value)
	f.set("", "")
	f.snapshot()
	f.close()
	sameList(t, "the table", open(t, f.dir, channel.Options{}).all(), "=", key+"="+value)
}

func TestTx_UsedAfterItsFunction(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	var stale *channel.Tx
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error { stale = tx; return f.Set(tx, []byte("a"), nil) }), nil)
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
		expect(t, f.Set(tx, []byte("b"), nil), nil)
		expect(t, f.Set(stale, []byte("c"), nil), channel.ErrTxDone)
		expect(t, f.Delete(stale, []byte("a")), channel.ErrTxDone)
		_, ok := f.GetTx(stale, []byte("a"))
		same(t, "found", ok, false)
		sameList(t, "the range", pairs(f.RangeTx(stale, nil, nil)))
		return nil
	}), nil)
	sameList(t, "the table", f.all(), "a=", "b=")
}

func TestTx_OfAnotherChannel(t *testing.T) {
	f, other := open(t, t.TempDir(), channel.Options{}), open(t, t.TempDir(), channel.Options{})
	expect(t, f.ch.Update(ctx, func(own *channel.Tx) error {
		expect(t, f.Set(own, []byte("k"), []byte("v")), nil)
		for _, use := range []func(*channel.Tx){
			func(tx *channel.Tx) { _ = f.Set(tx, nil, nil) },
			func(tx *channel.Tx) { f.GetTx(tx, []byte("k")) },
			func(tx *channel.Tx) { pairs(f.RangeTx(tx, nil, nil)) },
		} {
			expect(t, other.ch.Update(ctx, func(tx *channel.Tx) error { use(tx); return nil }), channel.ErrInvalid)
		}
		return nil
	}), nil)
	sameList(t, "the table", f.all(), "k=v")
}

func TestTable_SharesNoBytesWithItsCaller(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	spoil := func(key, value []byte) {
		_ = append(key, '!')
		same(t, "the value after an append to the key", string(value), "value")
		clear(key)
		clear(value)
	}
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
		key, value := []byte("key"), []byte("value")
		expect(t, f.Set(tx, key, value), nil)
		spoil(key, value)
		value, _ = f.GetTx(tx, []byte("key"))
		spoil(nil, value)
		for key, value := range f.RangeTx(tx, nil, nil) {
			spoil(key, value)
		}
		return nil
	}), nil)
	value, _ := f.Get([]byte("key"))
	spoil(nil, value)
	for range 2 {
		for key, value := range f.Copy().Prefix(nil) {
			spoil(key, value)
		}
		for c, err := range f.Changes(ctx, 0) {
			expect(t, err, nil)
			spoil(c.Key, c.Value)
		}
	}
	sameList(t, "the table", f.all(), "key=value")
}

func TestTx_LargeOneStaysHidden(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	const n = 10_000
	fill := func(tx *channel.Tx, value string) {
		for i := range n {
			expect(t, f.Set(tx, fmt.Appendf(nil, "%05d", i), []byte(value)), nil)
		}
	}
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error { fill(tx, "old"); return nil }), nil)
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
		fill(tx, "new")
		value, _ := f.Get([]byte("00007"))
		same(t, "the committed value", string(value), "old")
		return errGiveUp
	}), errGiveUp)
	deleted := 0
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
		for key, value := range f.RangeTx(tx, nil, nil) {
			same(t, "the value", string(value), "old")
			expect(t, f.Delete(tx, key), nil)
			deleted++
		}
		return nil
	}), nil)
	same(t, "deleted and left", [2]int{deleted, f.Copy().Len()}, [2]int{n, 0})
}

func TestGet_ShowsNothingBeforeTheSync(t *testing.T) {
	f := simulate(t, channel.Options{})
	_, err := f.ch.UpdateAsync(ctx, func(tx *channel.Tx) error { return f.Set(tx, []byte("k"), []byte("v")) })
	expect(t, err, nil)
	_, ok := f.Get([]byte("k"))
	same(t, "found", ok, false)
	sameList(t, "the table", f.all())
	got, err := collect(f.Changes(ctx, 0))
	expect(t, err, nil)
	sameList(t, "the changes", got)
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
		sameList(t, "what a transaction sees", pairs(f.RangeTx(tx, nil, nil)), "k=v")
		return nil
	}), nil)
	sameList(t, "the table, once an Update has read it", f.all(), "k=v")
}

// Writers move units between accounts, and every third attempt fails half-way.
func TestCopy_IsConsistentBesideWriters(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{SegmentSize: 16 << 10})
	add := func(tx *channel.Tx, account, n int) error {
		key := []byte(strconv.Itoa(account % 200))
		old, _ := f.GetTx(tx, key)
		balance, _ := strconv.Atoi(string(old))
		return f.Set(tx, key, []byte(strconv.Itoa(balance+n)))
	}
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 300 {
				var want error
				if i%3 == 0 {
					want = errGiveUp
				}
				if err := f.ch.Update(ctx, func(tx *channel.Tx) error {
					if _ = add(tx, w+i, -i); want != nil {
						return want
					}
					return add(tx, w*i, i)
				}); (err == nil) != (want == nil) {
					t.Errorf("got error %v, want %v", err, want)
				}
			}
		})
	}
	done := make(chan struct{}, 1)
	go func() { writers.Wait(); done <- struct{}{} }()
	for last := false; !last; {
		last = len(done) > 0
		total := 0
		for _, value := range f.Range(nil, nil) {
			total += must(strconv.Atoi(string(value)))
		}
		same(t, "the total", total, 0)
	}
	same(t, "the version", f.Copy().Version(), 8*200*2)
	f.close()
	sameList(t, "the restored table", open(t, f.dir, channel.Options{}).all(), f.all()...)
}

func TestDropTable(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	for _, name := range []string{"z", "T"} {
		must(changelog.OpenTable(f.ch, name))
	}
	f.set("k", "v")
	f.snapshot()
	sameList(t, "the tables", changelog.Tables(f.ch), "T", "t", "z")
	expect(t, changelog.DropTable(ctx, f.ch, "t"), nil)
	expect(t, f.trySet("k", "w"), channel.ErrNotFound)
	expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error { f.GetTx(tx, nil); return nil }), channel.ErrNotFound)
	expect(t, f.Snapshot(ctx), channel.ErrNotFound)
	_, err := collect(f.Changes(ctx, 0))
	expect(t, err, channel.ErrNotFound)
	expect(t, changelog.DropTable(ctx, f.ch, "t"), channel.ErrNotFound)
	f.close()

	ch := openChannel(t, f.dir, channel.Options{})
	for _, name := range []string{"z", "T"} { // neither is open
		expect(t, changelog.DropTable(ctx, ch, name), nil)
	}
	sameList(t, "the tables", changelog.Tables(ch))
	same(t, "the bytes of views", bytesIn(t, f.dir+"/views"), 0)
}

func TestTable_AfterClose(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	f.set("k", "v")
	f.close()
	expect(t, f.Err(), channel.ErrClosed)
	expect(t, f.trySet("k", "w"), channel.ErrClosed)
	expect(t, f.Snapshot(ctx), channel.ErrClosed)
	_, err := collect(f.CopyAndFollow(ctx, func(*changelog.Copy) error { return nil }))
	expect(t, err, channel.ErrClosed)
	value, _ := f.Get([]byte("k"))
	same(t, "the last value", string(value), "v")
}
