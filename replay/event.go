package replay

import (
	"encoding/binary"
	"fmt"
	"time"
)

// Event is one entry of a channel. A put stores Key, Headers and Body, and a
// delivery fills in the rest. An empty field and a nil one are stored alike.
type Event struct {
	Key     []byte
	Headers []Header
	Body    []byte

	// Offset numbers a channel's events densely from 0.
	Offset uint64
	// Time is the wall clock at commit, to a few milliseconds. It can fall.
	Time time.Time
	// Attempt counts deliveries to this consumer since Open, from 1.
	Attempt int

	run uint64
}

// Header is a named value beside an event's body. Names may repeat.
type Header struct {
	Name  string
	Value []byte
}

// ID identifies a delivered event among those of all channels. It is the same on
// every delivery, and is not reused even where a power cut or a restore makes an
// offset come round again.
func (e Event) ID() string { return fmt.Sprintf("%016x-%d", e.run, e.Offset) }

// Size returns the bytes of the event's key, headers and body.
func (e *Event) Size() int64 {
	n := int64(len(e.Key)) + int64(len(e.Body))
	for _, h := range e.Headers {
		n += int64(len(h.Name)) + int64(len(h.Value))
	}
	return n
}

// AppendEvent encodes an event: its length, whose low bit says whether a key and
// headers come before the body, then those bytes.
func AppendEvent(dst []byte, e *Event) []byte {
	if len(e.Key) == 0 && len(e.Headers) == 0 {
		return append(binary.AppendUvarint(dst, uint64(len(e.Body))<<1), e.Body...)
	}
	n := e.Size() + uvarintSize(len(e.Key)) + uvarintSize(len(e.Headers))
	for _, h := range e.Headers {
		n += uvarintSize(len(h.Name)) + uvarintSize(len(h.Value))
	}
	dst = appendBytes(binary.AppendUvarint(dst, uint64(n)<<1|1), e.Key)
	dst = binary.AppendUvarint(dst, uint64(len(e.Headers)))
	for _, h := range e.Headers {
		dst = appendBytes(appendBytes(dst, h.Name), h.Value)
	}
	return append(dst, e.Body...)
}

func uvarintSize(n int) int64 {
	var b [binary.MaxVarintLen64]byte
	return int64(binary.PutUvarint(b[:], uint64(n)))
}

// splitEvent returns the first event's bytes, and those after them.
func splitEvent(b []byte) (raw []byte, keyed bool, rest []byte, ok bool) {
	word, n := binary.Uvarint(b)
	if n <= 0 || word>>1 > uint64(len(b)-n) {
		return nil, false, nil, false
	}
	end := n + int(word>>1)
	return b[n:end:end], word&1 != 0, b[end:], true
}

// plainEvent finds the body of the event at b[at:] if it is the commonest kind: a body
// alone, of 64 bytes to 8 KiB. Otherwise it returns zeros. It is small enough to inline.
func plainEvent(b []byte, at int) (from, to int) {
	if from = at + 2; from <= len(b) {
		if word := int(le.Uint16(b[at:])); word&0x8081 == 0x80 {
			if to = from + word&0x7f>>1 + word>>8<<6; to <= len(b) {
				return from, to
			}
		}
	}
	return 0, 0
}

// decode sets e's key, headers and body to parts of the first event in b.
func (e *Event) decode(b []byte) (rest []byte, ok bool) {
	raw, keyed, rest, ok := splitEvent(b)
	if keyed {
		return rest, e.decodeKeyed(raw)
	}
	e.Key, e.Headers, e.Body = nil, e.Headers[:0], raw
	return rest, ok
}

// decodeKeyed sets e's key, headers and body to parts of raw. It reuses the
// headers that e has, and their names where those are the same.
func (e *Event) decodeKeyed(raw []byte) bool {
	d := decoder{rest: raw}
	if e.Key = d.bytes(); len(e.Key) == 0 {
		e.Key = nil
	}
	n := d.count()
	if n > cap(e.Headers) && n <= len(d.rest)/2 {
		e.Headers = make([]Header, n)
	}
	if n > cap(e.Headers) {
		return false
	}
	e.Headers = e.Headers[:n]
	for i := range e.Headers {
		h := &e.Headers[i]
		if name := d.bytes(); string(name) != h.Name {
			h.Name = string(name)
		}
		h.Value = d.bytes()
	}
	e.Body = d.rest
	return !d.bad
}
