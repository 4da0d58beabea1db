package dashboard

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/internal/httpjson"
)

// maxSamples is how many looks the charts reach back.
const maxSamples = 450

// LiveOptions configure [Watch].
type LiveOptions struct {
	Every time.Duration
	// Bodies lets events' keys, headers and bodies be shown, with Keys if they are encrypted.
	Bodies bool
	Keys   []channel.Key
}

// Live watches a channel from outside. It takes no lock, writes nothing, and keeps
// no file open between looks.
type Live struct {
	dir     string
	opts    LiveOptions
	latest  atomic.Pointer[look]
	reading chan struct{} // one page of events at a time bounds the memory
}

// look is the answer to /api/channel. It is never changed.
type look struct {
	Dir      string           `json:"dir"`
	Every    time.Duration    `json:"every_ns"`
	Stats    channel.Stats    `json:"stats"`
	Recovery channel.Recovery `json:"recovery"`
	Strip    strip            `json:"strip"`
	Samples  []history.Sample `json:"samples"`
	// Error is why the last look failed. The rest is then from the one before.
	Error string `json:"error,omitempty"`
}

// Watch takes a first look at a channel.
func Watch(dir string, opts LiveOptions) (*Live, error) {
	l := &Live{dir: dir, opts: opts, reading: make(chan struct{}, 1)}
	first, err := l.look(nil)
	l.latest.Store(first)
	return l, err
}

// Run takes further looks until ctx ends.
func (l *Live) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.opts.Every):
		}
		last := *l.latest.Load()
		next, err := l.look(&last)
		if err != nil {
			next, last.Error = &last, err.Error()
		}
		l.latest.Store(next)
	}
}

func (l *Live) open(use func(*channel.Channel) error) error {
	ch, err := channel.Open(l.dir, channel.Options{ReadOnly: true, Keys: l.opts.Keys})
	if err != nil {
		return err
	}
	return errors.Join(use(ch), ch.Close())
}

func (l *Live) look(last *look) (*look, error) {
	next := &look{Every: l.opts.Every}
	err := l.open(func(ch *channel.Channel) error {
		next.Dir, next.Stats, next.Recovery = ch.Dir(), ch.Stats(), ch.Recovery()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if last != nil && last.Stats.ID == next.Stats.ID {
		next.Samples = last.Samples[max(len(last.Samples)+1-maxSamples, 0):]
	}
	next.Samples = append(next.Samples, history.NewSample(time.Now(), next.Stats))
	next.Strip, err = drawStrip(l.dir, next.Stats)
	return next, err
}

func (l *Live) serveChannel(w http.ResponseWriter, _ *http.Request) {
	httpjson.Write(w, l.latest.Load())
}
