package show

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestEscapeSpellsOutOnlyWhatCouldAct(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 日本 😀 \"q\" \\ \ufffd": "naïve 日本 😀 \"q\" \\ \ufffd",
		"\x1b]0;title\a":             `\u001b]0;title\u0007`,
		"a\r\n\tb\x7f":               `a\u000d\n\tb\u007f`,
		"\u009b2J \x9b2J":            `\u009b2J \x9b2J`,
		"\u202eexe.txt\u2028":        `\u202eexe.txt\u2028`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestEscapeLeavesNoControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Escape(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEscapeKeepsTheMeaningOfJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text") + "\u009b\x7f\u202e"
		encoded, err := json.Marshal(want)
		var got string
		if err != nil || json.Unmarshal([]byte(Escape(string(encoded))), &got) != nil || got != want {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
