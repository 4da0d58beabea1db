package bench

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func mustLoad(t testing.TB, spec Spec) *Corpus {
	t.Helper()
	c, err := LoadCorpus(spec)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func corpusFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "corpus")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGeneratedLinesFollowTheSeed(t *testing.T) {
	one := mustLoad(t, Spec{Seed: 1})
	if !reflect.DeepEqual(one, mustLoad(t, Spec{Seed: 1})) || reflect.DeepEqual(one, mustLoad(t, Spec{Seed: 2})) {
		t.Error("the lines are not a function of the seed")
	}
	if mean := one.meanSize(); mean < 130 || mean > 145 {
		t.Errorf("a line averages %d bytes", mean)
	}
}

func TestCorpusFileIsTheSameHoweverItWasSaved(t *testing.T) {
	for name, content := range map[string]string{
		"clean":           "a\n\nb\n",
		"no last newline": "a\n\nb",
		"CRLF":            "a\r\n\r\nb\r\n",
		"UTF-8 BOM":       "\xef\xbb\xbfa\n\nb\n",
		"UTF-16":          "\xff\xfea\x00\n\x00\n\x00b\x00\n\x00",
	} {
		cursor := mustLoad(t, Spec{Corpus: corpusFile(t, content)}).Cursor(0)
		cursor.Next(2)
		bodies, size := cursor.Next(5)
		if got := string(bytes.Join(bodies, []byte(","))); got != "b,a,,b,a" || size != 4 {
			t.Errorf("%s: got %q, of %d bytes", name, got, size)
		}
	}
}

func TestCorpusIsCutToSize(t *testing.T) {
	for _, size := range []int{1, 5, 1 << 20} {
		cursor := mustLoad(t, Spec{Corpus: corpusFile(t, "abc\ndef\n"), Size: size}).Cursor(3)
		bodies, total := cursor.Next(10)
		if total != int64(10*size) || len(bodies[9]) != size {
			t.Errorf("size %d: 10 events have %d bytes", size, total)
		}
	}
}

func TestCorpusWithoutTextIsRefused(t *testing.T) {
	for _, content := range []string{"", "\r\n\n"} {
		if _, err := LoadCorpus(Spec{Corpus: corpusFile(t, content)}); !errors.Is(err, ErrSpec) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}
