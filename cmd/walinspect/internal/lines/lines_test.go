package lines

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func collect(r io.Reader, limit int) (got []string, err error) {
	err = Read(r, limit, func(batch [][]byte) error {
		for _, line := range batch {
			got = append(got, string(line))
		}
		return nil
	})
	return got, err
}

// readerFunc lets a test act between reads.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func TestReadGivesTheSameLinesHoweverTheyWereSavedOrCut(t *testing.T) {
	encodings := []encoding.Encoding{
		encoding.Nop, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`([a-c é😀\x00\r]{0,40}[a-cé])?`)).Draw(t, "lines")
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		text := strings.Join(append(slices.Clip(want), ""), ending)
		if len(want) > 0 && want[len(want)-1] != "" && rapid.Bool().Draw(t, "unended") {
			text = strings.TrimSuffix(text, ending)
		}
		saved, err := encodings[rapid.IntRange(0, len(encodings)-1).Draw(t, "encoding")].NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		source := strings.NewReader(saved)
		got, err := collect(readerFunc(func(b []byte) (int, error) {
			return source.Read(b[:rapid.IntRange(1, 50).Draw(t, "read")])
		}), 1000)
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestReadKeepsLinesWholeAcrossBuffersAndBatches(t *testing.T) {
	want := slices.Concat(
		[]string{strings.Repeat("a", readSize-1)}, // its CR ends the buffer
		slices.Repeat([]string{"", "b"}, 2*maxLines),
		[]string{strings.Repeat("c", 3*readSize), "d"},
	)
	got, err := collect(strings.NewReader(strings.Join(want, "\r\n")), 3*readSize)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %d lines of %d, %v", len(got), len(want), err)
	}
}

func TestReadPassesOnEachLineBeforeItWaits(t *testing.T) {
	for _, mark := range []string{"", "\ufeff"} {
		writes, emitted := []string{mark + "\n", "a\nb", "\nc\n"}, 0
		var seen []int
		err := Read(readerFunc(func(b []byte) (int, error) {
			if seen = append(seen, emitted); len(seen) > len(writes) {
				return 0, io.EOF
			}
			return copy(b, writes[len(seen)-1]), nil
		}), 10, func(batch [][]byte) error {
			emitted += len(batch)
			return nil
		})
		if want := []int{0, 1, 2, 4}; err != nil || !slices.Equal(seen, want) {
			t.Errorf("with mark %q: lines passed on before each read = %v, %v; want %v", mark, seen, err, want)
		}
	}
}

func TestReadRefusesALongLineAndKeepsThoseBefore(t *testing.T) {
	endless := readerFunc(func(b []byte) (int, error) { return copy(b, strings.Repeat("x", len(b))), nil })
	for _, rest := range []io.Reader{strings.NewReader("12345\nlater\n"), strings.NewReader("12345"), endless} {
		got, err := collect(io.MultiReader(strings.NewReader("1234\r\n"), rest), 4)
		if !errors.Is(err, ErrTooLong) || !slices.Equal(got, []string{"1234"}) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestReadStoresNoPartOfALineThatFailed(t *testing.T) {
	failure := errors.New("bad sector")
	got, err := collect(io.MultiReader(strings.NewReader("whole\npar"), iotest.ErrReader(failure)), 10)
	if !errors.Is(err, failure) || !slices.Equal(got, []string{"whole"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadPassesOnNothingAfterARefusal(t *testing.T) {
	refusal, calls := errors.New("full"), 0
	err := Read(strings.NewReader(strings.Repeat("a\n", 3*maxLines)), 10, func([][]byte) error {
		calls++
		return refusal
	})
	if !errors.Is(err, refusal) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
