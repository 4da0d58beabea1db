package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/cenkalti/backoff/v5"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

const batchSize = 500

// errRefused is the endpoint's verdict on the content, which no retry would change.
var errRefused = errors.New("the endpoint refuses the content")

// record is one line of a request's body.
type record struct {
	ID   string `json:"id"`
	File string `json:"file"`
	Line string `json:"line"`
	Raw  []byte `json:"raw,omitempty"` // the exact bytes, if they are not UTF-8
}

// poster sends a consumer's events to the endpoint, in order.
type poster struct {
	url      string
	client   *http.Client
	consumer *channel.Consumer
	dead     *channel.Channel
}

func newPoster(url string, consumer *channel.Consumer, dead *channel.Channel) *poster {
	return &poster{url: url, consumer: consumer, dead: dead, client: &http.Client{
		Timeout: time.Minute,
		// Following a redirect would turn the POST into a GET, whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (p *poster) run(ctx context.Context) error {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 100*time.Millisecond, 30*time.Second
	for {
		_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, p.shipBatch(ctx) },
			backoff.WithBackOff(delays),
			backoff.WithMaxElapsedTime(0), // an outage may last any time
			backoff.WithNotify(func(err error, delay time.Duration) {
				slog.Warn("cannot post", "retry_in", delay, "error", err)
			}))
		if err != nil {
			return err
		}
	}
}

// shipBatch takes its batch anew for each attempt, and so heeds an operator who has
// skipped an event or moved the consumer meanwhile.
func (p *poster) shipBatch(ctx context.Context) error {
	var failure error
	err := p.consumer.Borrow(ctx, batchSize, func(batch *channel.Batch) error {
		failure = p.ship(ctx, batch, batch.Events)
		return nil
	})
	if gap, ok := errors.AsType[*channel.GapError](err); ok {
		slog.Error("lines lost to damage", "from", gap.From, "to", gap.To)
		return nil
	} else if err != nil {
		return backoff.Permanent(err)
	}
	return failure
}

// ship posts and acknowledges events. It halves a request that is refused, until
// the event at fault is alone and can be set aside.
func (p *poster) ship(ctx context.Context, batch *channel.Batch, events []channel.Event) error {
	err := p.post(ctx, events)
	switch half := len(events) / 2; {
	case !errors.Is(err, errRefused):
	case half > 0:
		if err := p.ship(ctx, batch, events[:half]); err != nil {
			return err
		}
		return p.ship(ctx, batch, events[half:])
	default:
		slog.Error("setting a line aside", "id", events[0].ID(), "error", err)
		err = worker.SetAside(ctx, p.dead, events[0], err)
	}
	if err != nil {
		return err
	}
	return batch.AckEvents(events...)
}

func (p *poster) post(ctx context.Context, events []channel.Event) error {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	for _, e := range events {
		r := record{ID: e.ID(), File: string(e.Key), Line: string(e.Body)}
		if !utf8.Valid(e.Body) {
			r.Raw = e.Body
		}
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is reused
	_ = response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w: status %d", errRefused, code)
	default:
		return fmt.Errorf("the endpoint answers with status %d", code)
	}
}
