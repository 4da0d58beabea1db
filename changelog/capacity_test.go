package changelog_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

func eachCap(t *testing.T, test func(t *testing.T, f *fixture, limit int64)) {
	for _, limit := range []int64{128 << 10, 256 << 10, 1 << 20} {
		for _, starved := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d,starved=%v", limit, starved), func(t *testing.T) {
				f := simulate(t, channel.Options{MaxBytes: limit, WhenFull: channel.Fail, Consumers: []string{"c"}})
				f.starved = starved
				test(t, f, limit)
				if used := f.machine.Disk.Usage().Bytes; used > limit || used != f.ch.Stats().Bytes {
					t.Fatalf("the files take %d bytes, and Stats says %d", used, f.ch.Stats().Bytes)
				}
				f.close()
				sameList(t, "the restored table", open(t, f.dir, channel.Options{Host: f.machine.Host()}).all(), f.all()...)
			})
		}
	}
}

func TestMaxBytes_OverwritesNeverFillTheChannel(t *testing.T) {
	eachCap(t, func(_ *testing.T, f *fixture, limit int64) { f.count(int(3 * limit / 1000)) })
}

func TestMaxBytes_SmallChangesWorkBesideAFullBacklog(t *testing.T) {
	eachCap(t, func(t *testing.T, f *fixture, _ int64) {
		for range 3 {
			var err error
			for err == nil {
				_, err = f.ch.Put(ctx, channel.Event{Body: []byte(padding)})
			}
			expect(t, err, channel.ErrFull)
			f.set("position", "0")
			c := must(f.ch.Consumer("c", channel.ConsumerOptions{}))
			same(t, "has a backlog", c.Available() > 0, true)
			for c.Available() > 0 {
				batch := must(c.Take(ctx, 1))
				expect(t, f.update(func(tx *channel.Tx) error {
					return errors.Join(f.Set(tx, []byte("position"), fmt.Append(nil, batch.Events[0].Offset)), tx.Ack(batch))
				}), nil)
			}
		}
	})
}

func TestMaxBytes_FullTableCanBeEmptied(t *testing.T) {
	eachCap(t, func(t *testing.T, f *fixture, limit int64) {
		var err error
		n := 0
		for ; err == nil; n++ {
			err = f.trySet(fmt.Sprint(n), padding)
		}
		expect(t, err, channel.ErrFull)
		same(t, "the keys", f.Copy().Len(), n-1)
		share := limit/8 - 12<<10
		same(t, "full at the stated share", int64(n)*1010 > share && int64(n-1)*1000 < share, true)
		expect(t, f.trySet("0", padding), nil)
		for i := range 3 * limit / 1000 {
			f.set(fmt.Sprint(i%int64(n-1)), padding)
		}
		for key := range f.Range(nil, nil) {
			expect(t, f.update(func(tx *channel.Tx) error { return f.Delete(tx, key) }), nil)
		}
		f.count(int(limit / 1000))
	})
}

func TestMaxBytes_TablesShareTheirRoom(t *testing.T) {
	f := simulate(t, channel.Options{MaxBytes: 1 << 20, WhenFull: channel.Fail})
	expect(t, f.trySet("k", string(make([]byte, 1<<20))), channel.ErrTooLarge)
	for n := 0; f.trySet(fmt.Sprint(n), padding) == nil; {
		n++
	}
	other := must(changelog.OpenTable(f.ch, "other"))
	grow := func(tx *channel.Tx) error { return other.Set(tx, nil, []byte(padding+padding)) }
	expect(t, f.update(grow), channel.ErrFull)
	expect(t, changelog.DropTable(ctx, f.ch, "t"), nil)
	expect(t, f.update(grow), nil)
	must(f.ch.Put(ctx, channel.Event{Body: make([]byte, 400<<10)}))
}
