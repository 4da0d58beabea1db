package envelope

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Codec is a way to compress. Its number is stored on disk.
type Codec uint8

// The codecs.
const (
	None Codec = iota
	S2         // fast
	Zstd       // small
)

var codecNames = [...]string{None: "none", S2: "s2", Zstd: "zstd"}

// ErrCodec reports a codec that does not exist.
var ErrCodec = errors.New("unknown codec")

// minCompressed is the shortest body that is worth a try.
const minCompressed = 32

func (c Codec) validate() error {
	if int(c) >= len(codecNames) {
		return fmt.Errorf("%w %d", ErrCodec, uint8(c))
	}
	return nil
}

// String returns "none", "s2" or "zstd".
func (c Codec) String() string {
	if c.validate() != nil {
		return fmt.Sprintf("Codec(%d)", uint8(c))
	}
	return codecNames[c]
}

// MarshalText returns the codec's name.
func (c Codec) MarshalText() ([]byte, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	return []byte(codecNames[c]), nil
}

// UnmarshalText accepts a codec's name, in either case.
func (c *Codec) UnmarshalText(text []byte) error {
	i := slices.Index(codecNames[:], strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%w %q: choose from %s", ErrCodec, text, strings.Join(codecNames[:], ", "))
	}
	*c = Codec(i)
	return nil
}

// The state of zstd takes megabytes, so the whole process shares it, and an idle
// process lets it go. At a concurrency of one it has no goroutine and needs no Close.
var (
	zstdEncoders = sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderCRC(false))) // whatever holds an envelope has a checksum of its own
	}}
	zstdDecoders = sync.Pool{New: func() any {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)))
	}}
)

// must is for calls whose only errors are for arguments that are constant here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// compress appends to dst. It reports false if the codec cannot take so long a body.
func (c Codec) compress(dst, body []byte) ([]byte, bool) {
	if c == Zstd {
		encoder := zstdEncoders.Get().(*zstd.Encoder)
		defer zstdEncoders.Put(encoder)
		return encoder.EncodeAll(body, dst), true
	}
	most := s2.MaxEncodedLen(len(body))
	if most < 0 {
		return dst, false
	}
	dst = slices.Grow(dst, most)
	return dst[:len(dst)+len(s2.Encode(dst[len(dst):], body))], true
}

// decompress appends exactly size bytes to dst, and writes nothing beyond them.
func (c Codec) decompress(dst, payload []byte, size int) ([]byte, error) {
	if c == None {
		return append(dst, payload...), nil
	}
	dst = slices.Grow(dst, size)
	end := len(dst) + size
	body, err := c.decode(dst[len(dst):len(dst):end], payload)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if len(body) != size {
		return nil, malformed("its body is not of the declared size")
	}
	if size > 0 && &body[0] != &dst[:end][len(dst)] {
		return append(dst, body...), nil // the decoder is free to move its output
	}
	return dst[:end], nil
}

// decode refuses a body longer than the capacity of into.
func (c Codec) decode(into, payload []byte) ([]byte, error) {
	if c == Zstd {
		decoder := zstdDecoders.Get().(*zstd.Decoder)
		defer zstdDecoders.Put(decoder)
		return decoder.DecodeAll(payload, into)
	}
	if size, err := s2.DecodedLen(payload); err == nil && size > cap(into) {
		return nil, s2.ErrTooLarge
	}
	return s2.Decode(into, payload)
}
