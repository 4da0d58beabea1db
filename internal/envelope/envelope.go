// Package envelope compresses and encrypts any body. An envelope says how it was
// made, so the codec and the writing key may change from one run to the next.
// docs/format-envelope.md has the byte tables.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
)

// An envelope's first byte is its codec, with this bit added if it is encrypted.
const encrypted = 0x80

// ErrMalformed reports bytes that Wrap did not produce, or a body over the limit.
var ErrMalformed = errors.New("malformed envelope")

func malformed(reason string) error { return fmt.Errorf("%w: %s", ErrMalformed, reason) }

var le = binary.LittleEndian

// Envelope wraps and unwraps bodies. It is safe for concurrent use, and starts no
// goroutine.
type Envelope struct {
	codec  Codec
	keys   *keyring
	random func([]byte)
}

// New returns an Envelope that writes with codec and keys[0], if there is one, and
// reads every codec and every key given. random fills its argument with
// unpredictable bytes.
func New(codec Codec, keys []Key, random func([]byte)) (*Envelope, error) {
	if err := codec.validate(); err != nil {
		return nil, err
	}
	ring, err := newKeyring(keys, random)
	if err != nil {
		return nil, err
	}
	return &Envelope{codec: codec, keys: ring, random: random}, nil
}

// Wrap appends body's envelope to dst. Without a key, a body that does not shrink
// is better stored as it is: then Wrap appends nothing and reports false.
//
// Wrap works in dst's spare capacity, where plaintext may pass, so that must be
// ordinary memory and must not overlap body.
func (e *Envelope) Wrap(dst, body []byte) (out []byte, wrapped bool) {
	return e.wrap(dst, len(dst), body)
}

// wrap also authenticates dst[from:], if it encrypts.
func (e *Envelope) wrap(dst []byte, from int, body []byte) ([]byte, bool) {
	start := len(dst)
	if e.codec != None && len(body) >= minCompressed {
		dst = binary.AppendUvarint(append(dst, byte(e.codec)), uint64(len(body)))
		overhead := len(dst) - start
		if e.keys.writes() {
			dst = append(dst, make([]byte, keyHeaderSize)...)
		}
		payload := len(dst)
		var ok bool
		if dst, ok = e.codec.compress(dst, body); ok && overhead+len(dst)-payload < len(body) {
			if e.keys.writes() {
				dst[start] |= encrypted
				dst = e.keys.seal(dst[:payload], from, dst[payload:])
			}
			return dst, true
		}
		dst = dst[:start]
	}
	if !e.keys.writes() {
		return dst, false
	}
	dst = append(dst, byte(None)|encrypted)
	return e.keys.seal(append(dst, make([]byte, keyHeaderSize)...), from, body), true
}

// Unwrap appends to dst the body in wrapped, which must not overlap dst's spare
// capacity. A body longer than limit is refused before anything is allocated. The
// error is a [*KeyError] or wraps [ErrMalformed], and comes with dst as it was.
func (e *Envelope) Unwrap(dst, wrapped []byte, limit int) ([]byte, error) {
	out, err := e.unwrap(dst, wrapped, 0, limit)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// scratch holds bodies that are decrypted but not yet decompressed.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// unwrap opens the envelope at b[start:], to which wrap bound b[:start].
func (e *Envelope) unwrap(dst, b []byte, start, limit int) ([]byte, error) {
	h, err := parseHeader(b[start:], limit)
	if err != nil {
		return nil, err
	}
	head, payload := b[:start+h.length], b[start+h.length:]
	switch {
	case !h.encrypted:
		return h.codec.decompress(dst, payload, h.bodySize)
	case h.codec == None:
		return e.keys.open(dst, head, payload)
	}
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	compressed, err := e.keys.open((*buffer)[:0], head, payload)
	if err != nil {
		return nil, err
	}
	*buffer = compressed
	return h.codec.decompress(dst, compressed, h.bodySize)
}

// header is what comes before an envelope's payload.
type header struct {
	codec     Codec
	encrypted bool
	length    int
	bodySize  int
}

func parseHeader(b []byte, limit int) (header, error) {
	if len(b) == 0 {
		return header{}, malformed("it is empty")
	}
	h := header{codec: Codec(b[0] &^ encrypted), encrypted: b[0]&encrypted != 0, length: 1}
	if err := h.codec.validate(); err != nil {
		return header{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	var size uint64
	if h.codec != None {
		var n int
		if size, n = binary.Uvarint(b[1:]); n <= 0 {
			return header{}, malformed("its size is unreadable")
		}
		h.length += n
	}
	stored := len(b) - h.length
	if h.encrypted {
		h.length += keyHeaderSize
		if stored -= keyHeaderSize + tagSize; stored < 0 {
			return header{}, malformed("it is cut short")
		}
	}
	if h.codec == None {
		size = uint64(stored)
	}
	if limit < 0 || size > uint64(limit) {
		return header{}, fmt.Errorf("%w: a body of %d bytes is over the limit of %d", ErrMalformed, size, limit)
	}
	h.bodySize = int(size)
	if stored > h.bodySize {
		return header{}, malformed("its payload is longer than its body")
	}
	return h, nil
}
