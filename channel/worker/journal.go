package worker

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walchan/walchan/channel"
)

// horizonStep trades writes for suspects: the horizon moves once in so many events,
// and so many that never started may be suspected.
const horizonStep = 16

var noteMagic = [4]byte{'w', 'r', 'k', '1'}

// note is what a run keeps on disk, little-endian, so that the next can tell what
// it was doing if it died. A run that has no suspects left leaves none.
type note struct {
	Magic [4]byte
	// No event at or above Horizon was started. An event is acknowledged before the
	// next of its key starts, so whatever was in flight is the first unacknowledged
	// event of its key, and below Horizon. Those are the suspects.
	Horizon uint64
	Trial   trial
}

// trial is the record of the suspect that runs alone.
type trial struct {
	Offset  uint64
	Stage   stage
	Crashes uint32        // in a row, not counting the attempt under way
	Lasted  time.Duration // at most, all those attempts and this one together
}

type stage uint8

const (
	adjourned stage = iota // a death says nothing
	idling                 // a death clears the suspect
	handling               // a death counts against it
)

// journal keeps a consumer's note.
type journal struct {
	consumer *channel.Consumer
	horizon  atomic.Uint64 // as stored, for a look without mu

	mu      sync.Mutex
	note    note
	cleared bool // every suspect has had its turn
}

// openJournal reads what the last run left, and draws the lesson from its death.
func openJournal(consumer *channel.Consumer) *journal {
	j := &journal{consumer: consumer}
	if _, err := binary.Decode(consumer.Note(), binary.LittleEndian, &j.note); err != nil || j.note.Magic != noteMagic {
		j.note = note{Magic: noteMagic}
	}
	switch t := &j.note.Trial; t.Stage {
	case idling:
		*t = trial{}
	case handling:
		t.Stage, t.Crashes = adjourned, t.Crashes+1
	}
	return j
}

// cover moves the horizon past an event that is about to start.
func (j *journal) cover(offset uint64) error {
	if offset < j.horizon.Load() {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if offset < j.horizon.Load() {
		return nil
	}
	// An attempt that outlasted its trial may still be running above this one.
	j.note.Horizon = max(j.note.Horizon, offset+horizonStep)
	if err := j.store(); err != nil {
		return err
	}
	j.horizon.Store(j.note.Horizon)
	return nil
}

// rewind starts again after a seek, which has erased the note.
func (j *journal) rewind() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note.Horizon = 0
	j.horizon.Store(0)
}

// record stores how a trial stands.
func (j *journal) record(t trial) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note.Trial = t
	return j.store()
}

// clear ends all suspicion. running is the offset after any suspect that has yet
// to return.
func (j *journal) clear(running uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note.Horizon, j.note.Trial, j.cleared = running, trial{}, true
}

// close tells the next run that this one did not die.
func (j *journal) close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case !j.cleared:
		j.note.Trial.Stage = adjourned
		return j.store()
	case len(j.consumer.Note()) > 0:
		return j.consumer.SetNote(nil)
	}
	return nil
}

// store needs mu.
func (j *journal) store() error {
	encoded, err := binary.Append(nil, binary.LittleEndian, &j.note)
	if err != nil {
		return err
	}
	return j.consumer.SetNote(encoded)
}
