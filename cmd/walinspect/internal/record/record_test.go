package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/channel"
)

func TestParseReturnsTheBytesThatOfWasGiven(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	field := rapid.OneOf(text, rapid.SliceOf(rapid.Byte()))
	spell := func(e channel.Event) string { return fmt.Sprintf("%q %q %q", e.Key, e.Headers, e.Body) }
	rapid.Check(t, func(t *rapid.T) {
		want := channel.Event{Key: field.Draw(t, "key"), Body: field.Draw(t, "body")}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			want.Headers = append(want.Headers, channel.Header{Name: string(field.Draw(t, "name")), Value: field.Draw(t, "value")})
		}
		line, err := json.Marshal(Of(&want))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(line); err != nil || spell(got) != spell(want) {
			t.Fatalf("%s gives %s, %v", line, spell(got), err)
		}
	})
}

func TestParseRefusesWhatItWouldDropOrAlter(t *testing.T) {
	for _, line := range []string{
		``, `text`, `null`, `{}`, `[]`, `{"key":"k"}`, `{"body":7}`, `{"body":"a","level":"info"}`,
		`{"body":"a"}{"body":"b"}`, `{"body":"a","body_base64":"Yg=="}`, `{"body_base64":"?"}`, "{\"body\":\"\xff\"}",
		`{"body":"a","headers":[{"name":"n","value":"v","value_base64":"dg=="}]}`,
	} {
		if _, err := Parse([]byte(line)); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gives %v", line, err)
		}
	}
}
