package envelope

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

// chunkList keeps each Write apart, and a stream's writer makes one for each chunk.
type chunkList [][]byte

func (c *chunkList) Write(b []byte) (int, error) {
	*c = append(*c, bytes.Clone(b))
	return len(b), nil
}

func chunksOf(t *testing.T, e *Envelope, body []byte) [][]byte {
	t.Helper()
	var chunks chunkList
	w := e.NewWriter(&chunks)
	for piece := range slices.Chunk(body, 100_003) {
		if n, err := w.Write(piece); n != len(piece) || err != nil {
			t.Fatal(n, err)
		}
	}
	if err := errors.Join(w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write([]byte("late")); err == nil {
		t.Fatal("wrote after Close")
	}
	return chunks
}

func readChunks(e *Envelope, chunks ...[]byte) ([]byte, error) {
	return io.ReadAll(e.NewReader(bytes.NewReader(slices.Concat(chunks...))))
}

func TestStreamReturnsWhatWasWritten(t *testing.T) {
	text := append(noise(chunkSize+5), logLines(2*chunkSize)...)
	reader := newEnvelope(t, None, keyTwo, keyOne)
	runEachSetting(t, func(t *testing.T, e *Envelope) {
		for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, len(text)} {
			from := bytes.NewBuffer(slices.Concat(append(chunksOf(t, e, text[:size]), []byte("after"))...))
			got, err := io.ReadAll(reader.NewReader(iotest.HalfReader(from)))
			if err != nil || !bytes.Equal(got, text[:size]) || from.String() != "after" {
				t.Errorf("%d bytes: got %d, left %d, error %v", size, len(got), from.Len(), err)
			}
		}
	})
}

func TestStreamThatIsCutIsAnError(t *testing.T) {
	runEachSetting(t, func(t *testing.T, e *Envelope) {
		chunks := chunksOf(t, e, make([]byte, chunkSize+10))
		for _, before := range [][]byte{nil, chunks[0]} {
			for cut := range len(chunks[1]) {
				if _, err := readChunks(e, before, chunks[1][:cut]); !errors.Is(err, ErrMalformed) || errors.Is(err, io.EOF) {
					t.Fatalf("cut at %d+%d: %v", len(before), cut, err)
				}
			}
		}
	})
}

func TestEncryptedStreamCannotBeRearranged(t *testing.T) {
	e, body := newEnvelope(t, S2, keyOne), make([]byte, 2*chunkSize+1)
	c, other := chunksOf(t, e, body), chunksOf(t, e, body)
	changed := func(chunk []byte, at int, to ...byte) []byte {
		chunk = bytes.Clone(chunk)
		copy(chunk[lengthSize+at:], to)
		return chunk
	}
	id := c[0][lengthSize:][:8]
	for name, chunks := range map[string][][]byte{
		"dropped":            {c[0], c[2]},
		"repeated":           {c[0], c[0], c[1], c[2]},
		"renumbered":         {c[0], changed(c[2], 8, 1)},
		"ended early":        {c[0], changed(c[1], placeSize-1, 1)},
		"spliced":            {c[0], other[1], c[2]},
		"spliced, relabeled": {c[0], changed(other[1], 0, id...), c[2]},
		"plain chunk":        {c[0], changed(chunksOf(t, newEnvelope(t, S2), body)[1], 0, id...), c[2]},
		"huge chunk":         {changed(c[0], -lengthSize, 0xff, 0xff, 0xff, 0xff)},
	} {
		if _, err := readChunks(e, chunks...); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStreamPassesOnOtherErrors(t *testing.T) {
	e, broken := newEnvelope(t, Zstd, keyOne), errors.New("broken")
	_, err := readChunks(newEnvelope(t, Zstd), chunksOf(t, e, nil)...)
	if _, ok := errors.AsType[*KeyError](err); !ok {
		t.Errorf("without the key: %v", err)
	}
	if _, err := io.ReadAll(e.NewReader(iotest.ErrReader(broken))); !errors.Is(err, broken) || errors.Is(err, ErrMalformed) {
		t.Errorf("reading: %v", err)
	}
	from, to := io.Pipe()
	from.CloseWithError(broken)
	w := e.NewWriter(to)
	if _, err := w.Write(make([]byte, chunkSize+1)); !errors.Is(err, broken) || !errors.Is(w.Close(), broken) {
		t.Errorf("writing: %v, then %v", err, w.Close())
	}
}
