package channel

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/internal/quota"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Event is one entry of a channel. A put stores Key, Headers and Body. A delivery
// adds Offset, Time, Attempt and an ID.
type Event = replay.Event

// Header is a Name and a Value beside an event's body.
type Header = replay.Header

// Recovery says what [Open] did.
type Recovery = replay.Recovery

// Channel is a durable queue in one directory.
type Channel struct {
	// Invariants:
	//  1. state is the fold of every frame appended, synced or not.
	//  2. Nothing past committed is delivered, shown or announced.
	//  3. Segments go only on the evidence of synced frames, and only if neither
	//     region needs them for replay.
	//
	// Locks are taken in the order that they are declared in.

	dir      string
	opts     Options
	host     *host.Host
	lock     io.Closer // nil if read-only
	log      *wal.Log  // nil if read-only
	segments *wal.Dir
	regions  *checkpoint.Pair
	envelope *envelope.Envelope
	meter    *quota.Meter
	budget   atomic.Pointer[budget]
	lending  atomic.Bool // see budget.forLog; the turn's holder sets it
	saving   atomic.Bool // a savepoint holds the views' files; it is set in a turn
	run      uint64
	recovery Recovery
	replayed replay.Stretch // what recovery read
	first    wal.Position   // where the log started at Open
	done     chan struct{}  // closed when Close begins
	cursors  sync.Pool      // of *replay.Cursor, for reads without a consumer

	turn      *turn      // one Update function at a time
	viewsTurn *turn      // attaching, dropping and saving views
	adminMu   sync.Mutex // a logged setting and its checkpoint
	reclaimMu sync.Mutex
	saveMu    sync.Mutex // one checkpoint at a time

	mu          sync.Mutex // guards the rest
	closed      bool
	failed      error
	state       *replay.State
	appended    replay.Bound
	committed   replay.Bound
	uncommitted []replay.Bound // the transactions between those two that put events
	sealed      bool           // state.Sealed is committed
	lastUpdate  wal.Position   // the end of the last frame that an Update could observe
	readers     map[uint64]*reader
	sleepers    []*reader
	roomFreed   chan struct{} // nil unless a put waits for room
	pins        map[*pin]struct{}
	views       []*Attachment
	header      [replay.TxHeaderSize]byte
	ops         replay.Ops // scratch for record
	clock       coarseClock
	syncs       syncSchedule
	checkpoints checkpointSchedule
	upkeep      upkeepSchedule
	notices     notices
	lastErr     error // of background work
}

// Recovery returns what Open did.
func (c *Channel) Recovery() Recovery { return c.recovery }

// Dir returns the channel's directory, as an absolute path.
func (c *Channel) Dir() string { return c.dir }

// Done returns a Go channel that is closed when Close is called.
func (c *Channel) Done() <-chan struct{} { return c.done }

// readable and writable need mu.

func (c *Channel) readable() error {
	if c.closed {
		return ErrClosed
	}
	return nil
}

func (c *Channel) writable() error {
	switch {
	case c.closed:
		return ErrClosed
	case c.log == nil:
		return ErrReadOnly
	}
	return c.failed
}

// checkWritable is the first step of a call that would wait before it takes mu.
func (c *Channel) checkWritable(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writable(); err != nil {
		return err
	}
	return ctx.Err()
}

// fail stops all writing, and wakes whoever waits for any. It needs mu.
func (c *Channel) fail(err error) {
	if c.failed == nil {
		c.failed = err
		c.noteError(err)
		c.wakeEveryone()
	}
}

func (c *Channel) wakeEveryone() {
	c.wakeReaders()
	c.wakePuts()
	for _, a := range c.views {
		a.wakeFeeds()
	}
}
