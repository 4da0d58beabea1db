package keyfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/internal/keyfile"
)

var (
	hexSecret    = strings.Repeat("7a", 32)
	base64Secret = strings.Repeat("eXl5", 10) + "eXk="
	clean        = "20 " + hexSecret + "\n1 " + base64Secret + "\n"
	cleanKeys    = []envelope.Key{
		{ID: 20, Secret: [32]byte([]byte(strings.Repeat("z", 32)))},
		{ID: 1, Secret: [32]byte([]byte(strings.Repeat("y", 32)))},
	}
)

func TestReadAcceptsFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	path := filepath.Join(t.TempDir(), "keys")
	if _, err := keyfile.Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no file: %v", err)
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-8 BOM":       "\ufeff" + clean,
		"UTF-16 LE":       utf16(unicode.LittleEndian),
		"UTF-16 BE":       utf16(unicode.BigEndian),
		"no last newline": strings.TrimSpace(clean),
		"capitals":        strings.ReplaceAll(clean, "7a", "7A"),
		"spacing":         "\n  " + strings.NewReplacer(" ", "\t\u00a0", "\n", " \n\n").Replace(clean),
		"comments":        "# cl\xe9s\n" + strings.ReplaceAll(clean, "\n", " # a note\n"),
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := keyfile.Read(path); err != nil || !slices.Equal(got, cleanKeys) {
			t.Errorf("%s: got %v, error %v", name, got, err)
		}
	}
}

func TestParseNamesTheFaultButNotTheSecret(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "holds none"},
		{hexSecret, "line 1: want an id"},
		{"1 " + hexSecret + " " + hexSecret, "line 1: want an id"},
		{"\r\n" + hexSecret + " 1", "line 2: the id comes first"},
		{"4294967296 " + hexSecret, "line 1: the id comes first"},
		{clean + "3 " + hexSecret[2:], "line 3: the secret is 32 bytes"},
		{"3 " + hexSecret[1:] + "g", "line 1: the secret is 32 bytes"},
		{"3 " + base64Secret[4:], "line 1: the secret is 32 bytes"},
		{clean + "1 " + hexSecret, "two keys have the id 1"},
		{"1 " + strings.Repeat("0", 64), "all zeros"},
		{clean + strings.Repeat("\n", 1<<20), "over 1 MiB"},
	} {
		keys, err := keyfile.Parse(strings.NewReader(c.text))
		if keys != nil || !errors.Is(err, envelope.ErrBadKey) || !strings.Contains(err.Error(), c.want) {
			t.Fatalf("got %v and error %v, want %q", keys, err, c.want)
		}
		if strings.Contains(err.Error(), "7a") || strings.Contains(err.Error(), "eXl5") {
			t.Errorf("the secret shows: %v", err)
		}
	}
}
