package channel

import (
	"errors"
	"slices"
	"sync"

	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// maxQueued is how far a listener may fall behind before it misses notices.
const maxQueued = 256

// Listen has hear called with each notice from now on, in order, on another
// goroutine and outside every lock. A slow listener delays nothing: it gets a
// [Missed] in place of what it was too slow for. Neither stop nor Close waits for
// a call under way.
func (c *Channel) Listen(hear func(Notice)) (stop func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.readable(); err != nil {
		return nil, err
	}
	if hear == nil {
		return nil, ErrInvalid
	}
	l := &listener{hear: hear}
	l.job = c.host.NewJob("listener", l.deliver)
	c.notices.listeners = append(c.notices.listeners, l)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.notices.listeners = slices.DeleteFunc(c.notices.listeners, func(other *listener) bool { return other == l })
		l.mu.Lock()
		defer l.mu.Unlock()
		l.queue = nil
	}, nil
}

type listener struct {
	hear func(Notice)
	job  host.Job

	mu    sync.Mutex
	queue []Notice
}

func (l *listener) send(n Notice, always bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.queue) - 1; always || len(l.queue) < maxQueued {
		l.queue = append(l.queue, n)
	} else if missed, ok := l.queue[last].(Missed); ok {
		l.queue[last] = Missed{Count: missed.Count + 1}
	} else {
		l.queue = append(l.queue, Missed{Count: 1})
	}
	l.job.Within(0)
}

func (l *listener) deliver() {
	for {
		l.mu.Lock()
		if len(l.queue) == 0 {
			l.mu.Unlock()
			return
		}
		n := l.queue[0]
		l.queue = l.queue[1:]
		l.mu.Unlock()
		l.hear(n)
	}
}

// notices holds back news of a frame until that is synced. Channel.mu guards it.
type notices struct {
	listeners []*listener
	held      []heldNotice
}

type heldNotice struct {
	end    wal.Position
	notice Notice
}

// notify, announce, announceOffsets, releaseNotices and noteError need mu.

func (c *Channel) notify(n Notice) {
	for _, l := range c.notices.listeners {
		l.send(n, false)
	}
}

func (c *Channel) announce(n Notice) {
	if len(c.notices.listeners) > 0 {
		c.notices.held = append(c.notices.held, heldNotice{end: c.appended.End, notice: n})
	}
}

func (c *Channel) announceOffsets(consumer *replay.Consumer) {
	if len(c.notices.listeners) > 0 {
		c.announce(OffsetsSynced{Consumer: consumer.Name, Offset: consumer.Acked.Low()})
	}
}

// releaseNotices sends what a sync has covered: for each consumer only its last
// offset, and adjacent drops as one.
func (c *Channel) releaseNotices(synced wal.Position) {
	held, n := c.notices.held, 0
	if len(held) == 0 || c.checkpoints.inPlace {
		return
	}
	last := map[string]int{}
	for ; n < len(held) && held[n].end <= synced; n++ {
		if offsets, ok := held[n].notice.(OffsetsSynced); ok {
			last[offsets.Consumer] = n
		}
	}
	for i, h := range held[:n] {
		switch notice := h.notice.(type) {
		case OffsetsSynced:
			if last[notice.Consumer] != i {
				continue
			}
		case Dropped:
			if next, ok := held[min(i+1, n-1)].notice.(Dropped); ok && i+1 < n {
				held[i+1].notice = Dropped{From: notice.From, To: next.To, Count: notice.Count + next.Count}
				continue
			}
		}
		c.notify(h.notice)
	}
	c.notices.held = slices.Delete(held, 0, n)
}

func (c *Channel) noteError(err error) {
	c.lastErr = err
	c.notify(Failed{Err: err})
}

// noteBackground keeps an error that has no caller to go to.
func (c *Channel) noteBackground(err error) {
	if err == nil || errors.Is(err, ErrClosed) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, ErrFailed) {
		c.fail(err)
	} else {
		c.noteError(err)
	}
}

func (c *Channel) closeNotices(last Stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.notices.listeners {
		l.send(Closed{Stats: last}, true)
	}
	c.notices = notices{}
}
