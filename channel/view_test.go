package channel_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
)

// testView is a sum whose methods a test can interfere with.
type testView struct {
	sum
	kind    string
	onApply func()
	onWrite func(io.Writer) error
}

func (v *testView) Kind() string { return "sum" + v.kind }

func (v *testView) Apply(version uint64, change []byte) {
	if v.onApply != nil {
		v.onApply()
	}
	v.sum.Apply(version, change)
}

func (v *testView) Freeze() func(io.Writer) error {
	write, hook := v.sum.Freeze(), v.onWrite
	if hook == nil {
		return write
	}
	return func(w io.Writer) error { return errors.Join(write(w), hook(w)) }
}

type attachedSum struct {
	testView
	*channel.Attachment
	ch *channel.Channel
}

func attachSum(t *testing.T, ch *channel.Channel) *attachedSum {
	t.Helper()
	v := &attachedSum{ch: ch}
	var err error
	v.Attachment, err = ch.Attach(ctx, "v", &v.testView)
	must(t, err)
	return v
}

// add commits a change that is padded to weigh something in the changelog.
func (v *attachedSum) add(n int64) error {
	return v.ch.Update(ctx, func(tx *channel.Tx) error {
		return tx.Change(v.Attachment, append(binary.AppendVarint(nil, n), make([]byte, 1000)...))
	})
}

func simulated(opts channel.Options) (*sim.Machine, channel.Options) {
	m := sim.NewMachine(sim.NewDisk(1), 1)
	opts.Host = m.Host()
	return m, opts
}

func TestAttach_Refusals(t *testing.T) {
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{})
	attachSum(t, ch)
	attach := func(ctx context.Context, name string, v channel.View) error {
		_, err := ch.Attach(ctx, name, v)
		return err
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	wantErr(t, attach(ctx, "v", &sum{}), channel.ErrAttached)
	wantErr(t, attach(ctx, "w", nil), channel.ErrInvalid)
	wantErr(t, attach(ctx, "../w", &sum{}), channel.ErrInvalid)
	wantErr(t, attach(ctx, "w", &testView{kind: "/2"}), channel.ErrInvalid)
	wantErr(t, attach(cancelled, "w", &sum{}), context.Canceled)
	wantErr(t, ch.DropView(ctx, "w"), channel.ErrNotFound)
	wantErr(t, ch.AcceptLoss(ctx, "w"), channel.ErrNotFound)
	wantErr(t, ch.Update(ctx, func(tx *channel.Tx) error { return tx.Change(nil, nil) }), channel.ErrInvalid)
	must(t, ch.Close())

	ch = open(t, dir, channel.Options{})
	wantErr(t, attach(ctx, "v", &testView{kind: "2"}), channel.ErrInvalid)
	equal(t, "the count of views", len(ch.Stats().Views), 1)
	equal(t, "the view", ch.Stats().Views[0], channel.ViewStats{Name: "v", Kind: "sum"})
}

func TestAcceptLoss_OfASoundViewExcusesNoLaterLoss(t *testing.T) {
	dir := t.TempDir()
	v := attachSum(t, open(t, dir, channel.Options{}))
	must(t, v.ch.AcceptLoss(ctx, "v"))
	must(t, errors.Join(v.add(1), v.ch.Close(), os.RemoveAll(filepath.Join(dir, "views"))))
	_, err := open(t, dir, channel.Options{}).Attach(ctx, "v", &sum{})
	wantErr(t, err, channel.ErrViewDamaged)
}

func TestView_CommitsWithItsTransaction(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxEvents: 1, WhenFull: channel.Fail})
	v := attachSum(t, ch)
	both := func(tx *channel.Tx) error {
		return errors.Join(tx.Change(v.Attachment, binary.AppendVarint(nil, 7)), tx.Put(channel.Event{}))
	}
	must(t, ch.Update(ctx, both))
	wantErr(t, ch.Update(ctx, both), channel.ErrFull)
	equal(t, "the total", v.Total(), 7)
	equal(t, "the view", ch.Stats().Views[0], channel.ViewStats{Name: "v", Kind: "sum", Version: 1, Attached: true})
}

func TestView_PanicInApplyFailsTheChannel(t *testing.T) {
	dir := t.TempDir()
	v := attachSum(t, open(t, dir, channel.Options{}))
	v.onApply = func() { panic("a bug") }
	func() {
		defer func() { equal(t, "the panic", recover(), any("a bug")) }()
		_ = v.add(1)
	}()
	wantErr(t, v.add(2), channel.ErrFailed)
	wantErr(t, v.ch.Close(), channel.ErrFailed)
	equal(t, "the total of what was appended", attachSum(t, open(t, dir, channel.Options{})).Total(), 1)
}

func TestView_FailedSyncShowsNothingAndEndsFeeds(t *testing.T) {
	m, opts := simulated(channel.Options{})
	v := attachSum(t, open(t, "/ch", opts))
	must(t, v.add(1))
	results := make(chan error)
	go func() {
		for _, err := range v.Follow(ctx, 0) {
			results <- err
		}
	}()
	must(t, <-results)
	m.Disk.SetHook(func(c sim.Call) error { return map[sim.Op]error{sim.Msync: sim.ErrIO}[c.Op] })
	wantErr(t, v.add(2), channel.ErrOutcomeUnknown)
	wantErr(t, <-results, channel.ErrFailed)
	equal(t, "the total", v.Total(), 1)
}

func TestSnapshot_IsAnnounced(t *testing.T) {
	m, opts := simulated(channel.Options{SegmentSize: 16 << 10})
	v := attachSum(t, open(t, "/ch", opts))
	var heard []channel.Snapshotted
	_, err := v.ch.Listen(func(n channel.Notice) {
		if s, ok := n.(channel.Snapshotted); ok {
			heard = append(heard, s)
		}
	})
	must(t, err)
	errWrite := errors.New("cannot write")
	for i, want := range []error{nil, errWrite, nil} {
		v.onWrite = func(io.Writer) error { return want }
		for range 20 {
			must(t, v.add(1))
		}
		must(t, m.Advance(time.Second))
		equal(t, "the count of notices", len(heard), i+1)
		wantErr(t, heard[i].Err, want)
		equal(t, "the view", heard[i].View, "v")
		equal(t, "the version", heard[i].Version, uint64(20*(i+1)))
		equal(t, "has a size", heard[i].Size > 0, want == nil)
	}
}

func TestSnapshot_HoldsUpNothing(t *testing.T) {
	dir := t.TempDir()
	v := attachSum(t, open(t, dir, channel.Options{}))
	must(t, v.add(1))
	v.onWrite = func(io.Writer) error {
		put(t, v.ch, 1, 10)
		return errors.Join(v.add(2), v.ch.Checkpoint(ctx))
	}
	must(t, errors.Join(v.Snapshot(ctx), v.ch.Close()))
	v = attachSum(t, open(t, dir, channel.Options{}))
	equal(t, "the total", v.Total(), 3)
	equal(t, "the changes replayed", v.Restored().Replayed, 1)
}

// Once Close has returned the directory may have another owner.
func TestSnapshot_EndsBeforeItsAttachment(t *testing.T) {
	for want, end := range map[error]func(*channel.Channel) error{
		channel.ErrClosed:   (*channel.Channel).Close,
		channel.ErrNotFound: func(ch *channel.Channel) error { return ch.DropView(ctx, "v") },
	} {
		v := attachSum(t, open(t, t.TempDir(), channel.Options{}))
		var writing atomic.Bool
		ended := make(chan bool, 1)
		v.onWrite = func(w io.Writer) (err error) {
			writing.Store(true)
			defer writing.Store(false)
			go func() { ended <- end(v.ch) == nil && !writing.Load() }()
			<-v.Done()
			for i := 0; i < 64 && err == nil; i++ {
				time.Sleep(time.Millisecond)
				_, err = w.Write(make([]byte, 256<<10))
			}
			return err
		}
		err := v.Snapshot(ctx)
		equal(t, "ended after the snapshot", <-ended, true)
		wantErr(t, err, want)
	}
}

func TestView_NeverHoldsBackEvents(t *testing.T) {
	for _, attached := range []bool{true, false} {
		m, opts := simulated(channel.Options{SegmentSize: 16 << 10, Consumers: []string{"c"}})
		v := attachSum(t, open(t, "/ch", opts))
		must(t, v.add(5))
		ch := v.ch
		if !attached { // and the change is in the main log alone
			m = sim.NewMachine(m.Disk.Kill(2), 2)
			opts.Host = m.Host()
			ch = open(t, "/ch", opts)
		}
		for range 100 {
			put(t, ch, 1, 1000)
		}
		drain(t, consumer(t, ch, "c"))
		must(t, m.Advance(time.Minute))
		equal(t, "the holder", ch.Stats().Holder, channel.HeldByWriter)
		equal(t, "most is reclaimed", ch.Stats().Oldest > 80, true)

		opts.Host = sim.NewMachine(m.Disk.PowerCut(3, sim.LoseAll), 3).Host()
		equal(t, "the total", attachSum(t, open(t, "/ch", opts)).Total(), 5)
	}
}

func TestAttach_ReadsNoEvents(t *testing.T) {
	m, opts := simulated(channel.Options{SegmentSize: 16 << 10})
	v := attachSum(t, open(t, "/ch", opts))
	for range 50 {
		put(t, v.ch, 1, 1000)
		must(t, v.add(1))
	}
	m = sim.NewMachine(m.Disk.Kill(2), 2)
	opts.Host = m.Host()
	ch := open(t, "/ch", opts)
	reads := map[bool]int{}
	m.Disk.SetHook(func(c sim.Call) error {
		if c.Op == sim.Read {
			reads[strings.Contains(c.Path, "views")]++
		}
		return nil
	})
	equal(t, "the total", attachSum(t, ch).Total(), 50)
	equal(t, "reads outside the view", reads[false], 0)
	equal(t, "has read the view", reads[true] > 0, true)
}

func TestAttach_ReadErrorIsNotDamage(t *testing.T) {
	m, opts := simulated(channel.Options{})
	v := attachSum(t, open(t, "/ch", opts))
	must(t, errors.Join(v.add(1), v.Snapshot(ctx), v.add(2), v.ch.Close()))
	ch := open(t, "/ch", opts)
	for failing := 1; ; failing++ {
		reads := 0
		m.Disk.SetHook(func(c sim.Call) error {
			if c.Op == sim.Read {
				if reads++; reads == failing {
					return sim.ErrIO
				}
			}
			return nil
		})
		var restored sum
		a, err := ch.Attach(ctx, "v", &restored)
		if err == nil {
			equal(t, "no read failed", reads < failing, true)
			equal(t, "the total", restored.Total(), 3)
			equal(t, "the changes replayed", a.Restored().Replayed, 1)
			return
		}
		wantErr(t, err, sim.ErrIO)
		equal(t, "Damaged", ch.Stats().Views[0].Damaged, false)
	}
}

func TestView_OverwritingKeepsDiskAndRestoreBounded(t *testing.T) {
	m, opts := simulated(channel.Options{SegmentSize: 16 << 10, Consumers: []string{"c"}})
	v := attachSum(t, open(t, "/ch", opts))
	for i := range 2000 {
		must(t, errors.Join(v.add(1), m.Advance(time.Millisecond)))
		if used := m.Disk.Usage().Bytes; used > 256<<10 {
			t.Fatalf("after %d changes the files take %d bytes", i, used)
		}
	}
	must(t, v.ch.Close())
	v = attachSum(t, open(t, "/ch", opts))
	equal(t, "the total", v.Total(), 2000)
	equal(t, "few changes replayed", v.Restored().Replayed < 20, true)
}
