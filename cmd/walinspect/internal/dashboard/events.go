package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/internal/httpjson"
)

const (
	pageEvents   = 20
	shownBytes   = 2 << 10 // of a key, a header or a body
	shownHeaders = 16
)

// eventPage is the answer to /api/events?from=OFFSET or ?time=RFC3339. With neither,
// it has the newest events.
type eventPage struct {
	Bodies bool       `json:"bodies"`
	Rows   []eventRow `json:"rows"`
	// The page is the offsets From up to To, of those from Oldest up to Next.
	From   uint64 `json:"from"`
	To     uint64 `json:"to"`
	Oldest uint64 `json:"oldest"`
	Next   uint64 `json:"next"`
}

// eventRow is an event or, with Lost, that many that damage has cost.
type eventRow struct {
	Offset  uint64      `json:"offset"`
	Lost    uint64      `json:"lost,omitempty"`
	Time    time.Time   `json:"time,omitzero"`
	Size    int64       `json:"size"`
	Key     string      `json:"key,omitempty"`
	Headers [][2]string `json:"headers,omitempty"`
	Body    string      `json:"body,omitempty"`
}

func (l *Live) serveEvents(w http.ResponseWriter, r *http.Request) {
	start, err := parseStart(r.URL.Query().Get("from"), r.URL.Query().Get("time"))
	if err != nil {
		httpjson.Fail(w, http.StatusBadRequest, errors.New("from must be an offset, and time as in RFC 3339"))
		return
	}
	select {
	case l.reading <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	page := eventPage{Bodies: l.opts.Bodies, Rows: []eventRow{}}
	err = l.open(func(ch *channel.Channel) error { return page.fill(r.Context(), ch, start) })
	<-l.reading
	switch {
	case errors.As(err, new(*channel.KeyError)):
		httpjson.Fail(w, http.StatusForbidden, errors.Join(err, errors.New("name a file that holds the key with --key-file")))
	case err != nil:
		httpjson.Fail(w, http.StatusInternalServerError, err)
	default:
		httpjson.Write(w, page)
	}
}

// startFunc picks a page's first offset, which need not be kept.
type startFunc func(ch *channel.Channel, next uint64) (uint64, error)

func parseStart(from, at string) (startFunc, error) {
	switch {
	case from != "":
		offset, err := strconv.ParseUint(from, 10, 64)
		return func(*channel.Channel, uint64) (uint64, error) { return offset, nil }, err
	case at != "":
		t, err := time.Parse(time.RFC3339, at)
		return func(ch *channel.Channel, _ uint64) (uint64, error) { return ch.Resolve(channel.AtTime(t)) }, err
	}
	return func(_ *channel.Channel, next uint64) (uint64, error) { return next - min(next, pageEvents), nil }, nil
}

func (p *eventPage) fill(ctx context.Context, ch *channel.Channel, start startFunc) error {
	stats := ch.Stats()
	from, err := start(ch, stats.Next)
	if err != nil {
		return err
	}
	p.Oldest, p.Next, p.From = stats.Oldest, stats.Next, min(max(from, stats.Oldest), stats.Next)
	p.To = p.From
	for e, err := range ch.Events(ctx, channel.AtOffset(p.From)) {
		if gap, ok := errors.AsType[*channel.GapError](err); ok {
			p.Rows, p.To = append(p.Rows, eventRow{Offset: gap.From, Lost: gap.To - gap.From}), gap.To
		} else if err != nil {
			return err
		} else {
			p.Rows, p.To = append(p.Rows, p.row(e)), e.Offset+1
		}
		if len(p.Rows) == pageEvents {
			break
		}
	}
	return nil
}

func (p *eventPage) row(e channel.Event) eventRow {
	row := eventRow{Offset: e.Offset, Time: e.Time, Size: e.Size()}
	if !p.Bodies {
		return row
	}
	row.Key, row.Body = excerpt(e.Key), excerpt(e.Body)
	for _, h := range e.Headers[:min(len(e.Headers), shownHeaders)] {
		row.Headers = append(row.Headers, [2]string{excerpt(h.Name), excerpt(h.Value)})
	}
	return row
}

func excerpt[T string | []byte](stored T) string {
	if len(stored) > shownBytes {
		return show.Escape(string(stored[:shownBytes])) + "…"
	}
	return show.Escape(string(stored))
}
