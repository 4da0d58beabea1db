package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
)

// Dial returns the operator of the channel in a directory, whose agent has called [Serve].
// If none has, the error is [ErrNotServing]. The operator keeps no connection between
// calls, so there is nothing to close.
func Dial(ctx context.Context, dir string) (Operator, error) {
	dial := func(ctx context.Context, _, _ string) (conn net.Conn, _ error) {
		path, err := socketPath(dir)
		if err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotServing, err)
		}
		return conn, nil
	}
	probe, err := dial(ctx, "", "")
	if err != nil {
		return nil, err
	}
	return client{&http.Transport{DialContext: dial, DisableKeepAlives: true}}, probe.Close()
}

type client struct{ transport *http.Transport }

func (c client) Do(ctx context.Context, r Request) (Outcome, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return Outcome{}, fmt.Errorf("%w: %w", channel.ErrInvalid, err)
	}
	var answer reply[Outcome]
	if err := c.post(ctx, doRoute, body, answer.decode); err != nil {
		if r.Execute && !errors.Is(err, ErrNotServing) {
			err = fmt.Errorf("%w: %w", channel.ErrOutcomeUnknown, err)
		}
		return Outcome{}, err
	}
	return answer.unpack()
}

func (c client) Stats(ctx context.Context) (channel.Stats, error) {
	var answer reply[channel.Stats]
	if err := c.post(ctx, statsRoute, nil, answer.decode); err != nil {
		return channel.Stats{}, err
	}
	return answer.unpack()
}

func (c client) Backup(ctx context.Context, w io.Writer) (backup.Summary, error) {
	var answer reply[backup.Summary]
	err := c.post(ctx, backupRoute, nil, func(response *http.Response) error {
		if _, err := io.Copy(w, response.Body); err != nil {
			return err
		}
		return json.Unmarshal([]byte(response.Trailer.Get(replyTrailer)), &answer)
	})
	if err != nil {
		return backup.Summary{}, fmt.Errorf("back up: %w", err)
	}
	return answer.unpack()
}

func (r *reply[T]) decode(response *http.Response) error {
	return json.NewDecoder(response.Body).Decode(r)
}

// post returns the errors of the exchange, and leaves the agent's own in the reply.
func (c client) post(ctx context.Context, route string, body []byte, read func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent"+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("ask the agent: %w", err)
	}
	if response.StatusCode == http.StatusOK {
		err = read(response)
	} else {
		err = fmt.Errorf("the agent answered %q to %s: it may be of another release", response.Status, route)
	}
	return errors.Join(err, response.Body.Close())
}
