package crashsim

import (
	"errors"
	"io"
	"path"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
)

// restTime is longer than every interval and age that a scenario sets.
const restTime = 2 * time.Minute

// barrier runs a call that makes all before it survive a power cut.
func (u *user) barrier(call func() error) {
	number := u.ledger.last()
	u.overlapped(func() {
		if u.succeeded(call()) {
			u.ledger.markSynced(number)
		}
	})
}

func (u *user) sync()       { u.barrier(func() error { return u.ch.Sync(background) }) }
func (u *user) checkpoint() { u.barrier(func() error { return u.ch.Checkpoint(background) }) }

func (u *user) runJob() { u.overlapped(func() { u.Step() }) }

// pass lets time pass, after which all that was due to be synced must be.
func (u *user) pass(d time.Duration) {
	if u.advance(d); u.injected == nil {
		u.ledger.passDeadlines(u.Uptime())
	}
}

func (u *user) pause() {
	u.overlapped(func() {
		u.pass(pick(u.rand, 0, 0, u.opts.SyncInterval, u.opts.AsyncDelay, ackSyncLimit, 6*time.Second))
	})
}

// rest requires an idle channel to stop all work, and to write nothing when it is read.
func (u *user) rest() {
	u.pass(restTime)
	if aged := u.options.RetainAge > 0 || u.options.MaxAge > 0; u.injected != nil || aged && u.clockJumps {
		return // a retry, or an event from the future, keeps a job armed
	}
	writes, armed := u.writes, u.Armed()
	if !u.bounded() { // in a full channel, a read may prompt another try at a next segment
		u.read()
	}
	if u.pass(restTime); len(armed) > 0 || u.writes != writes {
		u.failf("an idle channel has jobs %v armed, and has written %d times: %s", armed, u.writes-writes, u.ch.Stats().LastError)
	}
}

// giveBack requires a drained channel to reclaim its segments unaided.
func (u *user) giveBack() {
	if !u.ackAll() {
		return
	}
	u.pass(restTime)
	const floor = 3 // the last with an event, the active one and the next
	if stats := u.ch.Stats(); stats.Segments > floor && u.injected == nil {
		u.failf("a drained, idle channel keeps %d segments: %+v", stats.Segments, stats)
	}
}

func (u *user) jumpClock() {
	now := u.Now()
	u.SetClock(pick(u.rand, now.Add(-24*time.Hour), time.Unix(0, 0), now.AddDate(10, 0, 0), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
}

// squeeze has another program take the volume's last byte, or give its space back.
func (u *user) squeeze() {
	u.Disk.SetCapacity(pick(u.rand, u.Disk.Usage().Bytes, u.Disk.Usage().Bytes, u.volume))
}

func (u *user) setLimits() {
	minFree := int64(u.shared.nextSerial()%1000 + 1)
	if minFree != u.ledger.head().limits.MinFree {
		u.administer(func(s *state) { s.limits.MinFree = minFree }, func() error {
			return u.ch.SetLimits(background, channel.Limits{MinFree: minFree})
		})
	}
}

func (u *user) seal() {
	if !u.ledger.head().sealed {
		u.administer(func(s *state) { s.sealed = true }, func() error { return u.ch.Seal(background) })
	}
}

// savepoint copies the channel while transactions go on, and requires the copy to open
// to the state at the start.
func (u *user) savepoint() {
	restored, want := sim.NewDisk(0), u.ledger.head()
	err := u.ch.Savepoint(background, func(name string, _ int64, content io.Reader) error {
		if !u.bounded() && u.fault == nil && u.rand.IntN(3) == 0 {
			u.updateAsync(background)
		}
		name = path.Join(dir, name)
		if err := disk.MkdirAll(restored, path.Dir(name)); err != nil {
			return err
		}
		f, err := restored.Open(name, disk.Create)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.NewOffsetWriter(f, 0), content)
		return errors.Join(err, f.Close())
	})
	if u.succeeded(err) {
		reader := &user{scenario: u.scenario, shared: u.shared, ledger: newLedger(want), created: true}
		l := u.newLife(restored, reader, u.dice.Uint64())
		l.parent, l.origin, l.depth = u.life, "a restore from a savepoint", maxDepth
		l.SetClock(u.Now())
		reader.start(l)
	}
}

// spoilOneCopy may damage the newer of two good regions or snapshots, which must cost
// nothing: the log is trimmed only to what the older needs.
func (u *user) spoilOneCopy() (spoiled bool) {
	if u.metNoSpace() || u.fault != nil || u.depth > 0 || u.rand.IntN(2) == 0 {
		return false // without room, an acknowledgement may be in one region alone
	}
	folder, name := dir, replay.RegionsName
	if views, _ := u.Disk.List(path.Join(dir, replay.ViewsDir)); len(views) > 0 && u.rand.IntN(4) > 0 {
		folder, name = path.Join(dir, replay.ViewsDir, pick(u.rand, views...).Name), replay.SnapshotsName
	}
	pair, err := checkpoint.Open(folder, checkpoint.Options{Name: name, ReadOnly: true, Host: u.Host()})
	if !u.succeeded(err) || pair.Regions()[1].Err != nil {
		return false
	}
	f, err := u.Disk.Open(path.Join(folder, pair.Regions()[0].Name), disk.ReadWrite)
	if u.succeeded(err) {
		_, err = f.WriteAt([]byte("spoiled"), 0)
		u.succeeded(errors.Join(err, f.Sync(), f.Close()))
	}
	return true
}
