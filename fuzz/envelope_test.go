package fuzz

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/walchan/walchan/internal/envelope"
)

func newEnvelope(t testing.TB, codec envelope.Codec, keys []envelope.Key) *envelope.Envelope {
	e, err := envelope.New(codec, keys, files{}.boot(t).Host().Random)
	must(t, err)
	return e
}

func wantRefusal(t *testing.T, err error) {
	if _, lacksKey := errors.AsType[*envelope.KeyError](err); err != nil && !lacksKey && !errors.Is(err, envelope.ErrMalformed) {
		t.Fatalf("an error of no documented kind: %v", err)
	}
}

// FuzzEnvelope reads its input as an envelope and as a stream, and wraps it as a body.
func FuzzEnvelope(f *testing.F) {
	const limit = 1 << 20
	var writers []*envelope.Envelope
	for _, codec := range []envelope.Codec{envelope.None, envelope.S2, envelope.Zstd} {
		writers = append(writers, newEnvelope(f, codec, nil), newEnvelope(f, codec, goldenKeys))
	}
	for i, e := range writers {
		body := bytes.Repeat([]byte("a line that repeats\n"), 20)
		wrapped, _ := e.Wrap(nil, body)
		var stream bytes.Buffer
		w := e.NewWriter(&stream)
		_, err := w.Write(body)
		must(f, errors.Join(err, w.Close()))
		f.Add(wrapped, uint8(i))
		f.Add(stream.Bytes(), uint8(i))
	}
	opener := newEnvelope(f, envelope.None, goldenKeys)
	f.Fuzz(func(t *testing.T, input []byte, writer uint8) {
		limitAllocation(t, 64<<20)
		body, err := opener.Unwrap([]byte("kept"), input, limit)
		wantRefusal(t, err)
		if !bytes.HasPrefix(body, []byte("kept")) || len(body) > 4+limit || err != nil && len(body) != 4 {
			t.Fatalf("Unwrap returned %d bytes, from %.8q, and %v", len(body), body, err)
		}
		_, err = io.Copy(io.Discard, opener.NewReader(bytes.NewReader(input)))
		wantRefusal(t, err)

		if wrapped, ok := writers[int(writer)%len(writers)].Wrap(nil, input); ok {
			if body, err = opener.Unwrap(nil, wrapped, len(input)); err != nil || !bytes.Equal(body, input) {
				t.Fatalf("%q comes back as %q: %v", input, body, err)
			}
		}
	})
}
