package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/walchan/walchan/channel"
)

// The operations of a fast batch, as nats-server numbers them.
type operation byte

const (
	opStart  operation = '0'
	opAppend operation = '1'
	opCommit operation = '2' // appends too
)

// The server's error codes that the relay tells apart.
const (
	codeMessageTooLarge nats.ErrorCode = 10054
	codeStoreFailed     nats.ErrorCode = 10077
	codeHeaderTooLarge  nats.ErrorCode = 10097
	codeBatchesDisabled nats.ErrorCode = 10205
)

// maxUpload is how long a slow network may take to carry what has been sent.
const maxUpload = 2 * time.Minute

var (
	errSilence  = errors.New("no answer from the stream")
	errNoStream = errors.New("no stream captures the subject, or it has no leader")
	errOffline  = errors.New("not connected")
)

// reply is any answer of the stream: a publish acknowledgement, which has no Type,
// or a batch's "ack", "gap" or "err".
type reply struct {
	Type      string         `json:"type"`
	Error     *nats.APIError `json:"error"`
	Stream    string         `json:"stream"`
	Duplicate bool           `json:"duplicate"`
	Batch     string         `json:"batch"`
	Count     uint64         `json:"count"` // of a batch that has ended, the messages stored
	Seq       uint64         `json:"seq"`   // in an "ack", the messages stored so far
	Every     int            `json:"msgs"`  // in an "ack", how many messages until the next

	to int // the place in its batch, from 1, of the message that it answers
}

// link speaks the publishing protocol, one exchange at a time. Each has an id of its
// own, so that a late answer to one is never taken for an answer to the next.
type link struct {
	conn    *nats.Conn
	timeout time.Duration
	msg     nats.Msg

	inbox   string
	sub     *nats.Subscription
	replies chan *nats.Msg
}

func newLink(conn *nats.Conn, opts Options) *link {
	return &link{conn: conn, timeout: opts.AckTimeout, msg: nats.Msg{Subject: opts.Subject, Header: nats.Header{}}}
}

// exchange is the start of the reply subjects of one publish or one batch.
type exchange string

// begin starts an exchange.
func (l *link) begin() (exchange, error) {
	if l.conn.IsClosed() {
		return "", nats.ErrConnectionClosed
	} else if !l.conn.IsConnected() {
		return "", errOffline
	}
	if l.sub == nil {
		inbox, replies := l.conn.NewInbox()+".", make(chan *nats.Msg, 2*maxPending)
		sub, err := l.conn.ChanSubscribe(inbox+">", replies)
		if err != nil {
			return "", err
		}
		l.inbox, l.sub, l.replies = inbox, sub, replies
	}
	return exchange(l.inbox + nuid.Next() + "."), nil
}

// reset drops the subscription. One that the server has denied stays dead even
// after an operator grants the permission.
func (l *link) reset() {
	if l.sub != nil {
		_ = l.sub.Unsubscribe() // it fails only if the connection is closed
		l.sub = nil
	}
}

// batchReply is how a message says that it is part of a batch. "fail" has the server
// end the batch at the first message that is missing or refused.
func (x exchange) batchReply(place int, op operation) string {
	return string(x) + strconv.Itoa(maxAckEvery) + ".fail." + strconv.Itoa(place) + "." + string(op) + ".$FI"
}

func (l *link) send(e *channel.Event, replyTo string) error {
	setHeaders(l.msg.Header, e)
	l.msg.Reply, l.msg.Data = replyTo, e.Body
	return l.conn.PublishMsg(&l.msg)
}

// publish stores one event, or finds that the stream has it.
func (l *link) publish(ctx context.Context, e *channel.Event) error {
	x, err := l.begin()
	if err != nil {
		return err
	}
	if err := l.send(e, string(x)+"1"); err != nil {
		return err
	}
	_, err = l.receive(ctx, x)
	return err
}

// verify returns nil if the stream has committed an event, and stores nothing. It
// sends the id with an expectation that cannot hold, as a batch of one: there the
// server looks for the id first, and calls it a duplicate only once it is committed.
func (l *link) verify(ctx context.Context, e *channel.Event) error {
	x, err := l.begin()
	if err != nil {
		return err
	}
	err = l.conn.PublishMsg(&nats.Msg{Subject: l.msg.Subject, Reply: x.batchReply(1, opCommit), Header: nats.Header{
		nats.MsgIdHdr:           {e.ID()},
		nats.ExpectedLastSeqHdr: {strconv.FormatInt(math.MaxInt64/10, 10)},
	}})
	var r reply
	for r.Type = "ack"; err == nil && r.Type == "ack"; {
		r, err = l.receive(ctx, x)
	}
	if err == nil && !r.Duplicate {
		return fmt.Errorf("the stream does not confirm event %s", e.ID())
	}
	return err
}

// receive waits for an exchange's next answer. A refusal is also its error.
func (l *link) receive(ctx context.Context, x exchange) (reply, error) {
	silence, uploaded := time.NewTimer(l.timeout/2), false
	defer silence.Stop()
	for {
		select {
		case msg := <-l.replies:
			if rest, ok := strings.CutPrefix(msg.Subject, string(x)); ok {
				return parseReply(msg, rest)
			}
		case <-silence.C:
			if uploaded {
				return reply{}, errSilence
			}
			// Sending again would only add to what a slow network has yet to carry.
			if err := l.awaitUpload(ctx); err != nil {
				return reply{}, err
			}
			uploaded = true
			silence.Reset(l.timeout / 2)
		case <-ctx.Done():
			return reply{}, ctx.Err()
		}
	}
}

func (l *link) awaitUpload(ctx context.Context) error {
	if !l.conn.IsConnected() {
		return errOffline
	}
	ctx, cancel := context.WithTimeout(ctx, maxUpload)
	defer cancel()
	return l.conn.FlushWithContext(ctx)
}

// parseReply takes the end of the message's subject, after the exchange.
func parseReply(msg *nats.Msg, rest string) (r reply, err error) {
	if tokens := strings.Split(rest, "."); len(tokens) > 2 {
		r.to, _ = strconv.Atoi(tokens[2])
	}
	switch err := json.Unmarshal(msg.Data, &r); {
	case len(msg.Data) == 0 && msg.Header.Get("Status") == "503":
		return r, errNoStream
	case r.Error != nil:
		return r, r.Error
	case r.Type == "gap":
		return r, errors.New("the stream has missed a message")
	case err != nil || r.Type != "ack" && r.Stream == "":
		return r, errors.New("something other than a stream answers on the subject")
	}
	return r, nil
}

// tooLarge reports whether an error is the verdict on an event's size. That is all
// that a server can hold against an event, whose headers are escaped.
func tooLarge(err error) bool {
	refusal, ok := errors.AsType[*nats.APIError](err)
	if !ok {
		return errors.Is(err, nats.ErrMaxPayload)
	}
	return refusal.ErrorCode == codeMessageTooLarge || refusal.ErrorCode == codeHeaderTooLarge ||
		refusal.ErrorCode == codeStoreFailed && refusal.Description == "message too large"
}
