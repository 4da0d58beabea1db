package replay

import (
	"fmt"
	"math"
)

// Bounds on one transaction.
const (
	// MaxTxSize bounds its keys, headers, bodies and view changes together.
	MaxTxSize = 64 << 20
	// MaxEncodedSize bounds those with the lengths that frame them.
	MaxEncodedSize = 2 * MaxTxSize
)

// TxHeaderSize is the length of what [Tx.AppendHeader] appends.
const TxHeaderSize = 32

const wrappedBit = 1 << 31

// Tx is one transaction, and so one frame: a header, Ops, then Body. All but Body
// stay readable without a key.
type Tx struct {
	First   uint64 // its first event's offset; without events, the next one's
	Time    int64  // in Unix nanoseconds
	Run     uint64 // random for each Open, to make event IDs unique
	Count   uint32 // events in Body
	Wrapped bool   // Body is compressed or encrypted
	Ops     Ops
	Body    []byte
}

// End returns the offset after the transaction's events.
func (t *Tx) End() uint64 { return t.First + uint64(t.Count) }

// Size returns the length of the encoded transaction.
func (t *Tx) Size() int { return TxHeaderSize + len(t.Ops) + len(t.Body) }

// AppendHeader encodes what comes before Ops and Body.
func (t *Tx) AppendHeader(dst []byte) []byte {
	dst = le.AppendUint64(dst, t.First)
	dst = le.AppendUint64(dst, uint64(t.Time))
	dst = le.AppendUint64(dst, t.Run)
	dst = le.AppendUint32(dst, t.Count)
	return le.AppendUint32(dst, uint32(len(t.Ops))|uint32(bit(t.Wrapped))*wrappedBit)
}

// DecodeTx splits a frame's payload, which the result refers to. It checks the
// operations, and leaves the events to a [Cursor].
func DecodeTx(payload []byte) (Tx, error) {
	var t Tx
	if err := t.decode(payload); err != nil {
		return Tx{}, err
	}
	return t, nil
}

func (t *Tx) decode(payload []byte) error {
	if len(payload) < TxHeaderSize {
		return fmt.Errorf("%w: a transaction of %d bytes", ErrMalformed, len(payload))
	}
	word, rest := le.Uint32(payload[28:]), payload[TxHeaderSize:]
	t.First, t.Time, t.Run = le.Uint64(payload), int64(le.Uint64(payload[8:])), le.Uint64(payload[16:])
	t.Count, t.Wrapped = le.Uint32(payload[24:]), word&wrappedBit != 0
	ops := int(word &^ wrappedBit)
	if ops > len(rest) || t.First > math.MaxInt64-uint64(t.Count) || t.Count > MaxEncodedSize {
		return fmt.Errorf("%w: a transaction's header", ErrMalformed)
	}
	t.Ops, t.Body = rest[:ops], rest[ops:]
	if ops > 0 && !t.Ops.valid() {
		return fmt.Errorf("%w: a transaction's operations", ErrMalformed)
	}
	return nil
}
