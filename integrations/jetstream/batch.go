package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxAckEvery is the most messages that the server puts between acknowledgements.
	// It divides that among the batches under way, which is how a fleet shares a stream.
	maxAckEvery = 500
	// acksAhead is how many acknowledgements a batch may run ahead of.
	acksAhead = 8
	// askAgainAfter is how long to believe that the stream takes no batches.
	askAgainAfter = time.Minute
)

var errNoBatches = errors.New("the stream takes no batches")

// batch is one fast batch: messages that the server stores in order, up to the first
// that it misses or refuses, skipping those whose id it knows. It lasts while events
// keep coming, and the last of them commits it.
type batch struct {
	*relay
	exchange exchange
	sent     int // messages
	stored   int // of those; the window starts after them
	ackEvery int // 0 until the server has accepted the batch
	ended    bool
	repeats  int // the messages up to here may have been sent before
}

// sendBatch relays events until there are no more for now, or something fails. Then
// it marks the event to go on with, alone. Its error is only ever the channel's.
func (r *relay) sendBatch(ctx context.Context) error {
	b := &batch{relay: r}
	var answer reply
	var failure error
	for b.exchange, failure = r.link.begin(); failure == nil; {
		if b.ended && b.stored == b.sent {
			return nil
		}
		if b.maySend() {
			if err := r.lookAhead(ctx, b.sent-b.stored); err != nil {
				return err
			}
			answer, failure = reply{to: b.sent + 1}, b.sendNext()
			continue
		}
		var stored int
		if answer, failure = r.link.receive(ctx, b.exchange); failure == nil {
			stored, failure = b.interpret(ctx, answer)
		}
		if failure == nil && stored > b.stored {
			if err := r.window.settle(stored - b.stored); err != nil {
				return err
			}
			b.stored = stored
		}
	}
	b.fail(failure, answer.to)
	return nil
}

// maySend holds the second message back until the server has shown that it knows
// batches. One that does not would store the messages in any order.
func (b *batch) maySend() bool {
	return !b.ended && b.sent-b.stored < max(b.ackEvery*acksAhead, 1)
}

func (b *batch) sendNext() error {
	next, op := b.sent-b.stored, opAppend
	if b.ended = !b.batchable(next + 1); b.ended {
		op = opCommit
	} else if b.sent == 0 {
		op = opStart
	}
	e := &b.window.entries[next]
	if b.sent++; e.sent {
		b.repeats = b.sent
	}
	e.sent = true
	return b.link.send(e.event(), b.exchange.batchReply(b.sent, op))
}

// interpret returns how many of the batch's messages an answer shows the stream to have.
func (b *batch) interpret(ctx context.Context, answer reply) (stored int, err error) {
	switch count := answer.Count; {
	case answer.Type == "ack" && answer.Seq <= uint64(b.sent):
		stored, b.ackEvery = int(answer.Seq), max(answer.Every, 1)
	case answer.Batch == "":
		return 0, errNoBatches
	case b.ended && count == uint64(b.sent):
		stored = b.sent
	default:
		return 0, errors.New("the stream has ended the batch early")
	}
	if stored > b.stored && stored <= b.repeats {
		// A batch counts a repeat as stored while its first copy is only proposed to
		// the cluster, and may yet be lost with the leader.
		err = b.probe.verify(ctx, b.window.entries[stored-b.stored-1].event())
	}
	return stored, err
}

// fail marks the event at a place in the batch, or else the first that is left.
func (b *batch) fail(cause error, place int) {
	b.link.reset()
	b.probe.reset()
	refusal, refused := errors.AsType[*nats.APIError](cause)
	if errors.Is(cause, errNoBatches) || refused && refusal.ErrorCode == codeBatchesDisabled {
		if b.noBatchesUntil.IsZero() {
			b.log.Warn("the stream lacks allow_batched, so events go one at a time")
		}
		b.noBatchesUntil = time.Now().Add(askAgainAfter)
	}
	if !tooLarge(cause) || place <= b.stored || place > b.sent {
		place = b.stored + 1
	}
	b.window.entries[place-b.stored-1].alone = true
	b.log.Debug("batch failed", "stored", b.stored, "sent", b.sent, "error", cause)
}
