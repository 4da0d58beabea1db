package envelope

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestNewRefusesBadSettings(t *testing.T) {
	for name, c := range map[string]struct {
		codec Codec
		keys  []Key
		want  error
	}{
		"unknown codec": {Zstd + 1, nil, ErrCodec},
		"repeated id":   {None, []Key{keyOne, {ID: 1, Secret: keyTwo.Secret}}, ErrBadKey},
		"zero secret":   {None, []Key{keyOne, {ID: 2}}, ErrBadKey},
	} {
		if _, err := New(c.codec, c.keys, random); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestNewCopiesItsKeys(t *testing.T) {
	wrapped, _ := newEnvelope(t, None, keyOne).Wrap(nil, []byte("x"))
	keys := []Key{keyOne}
	e := newEnvelope(t, None, keys...)
	clear(keys)
	if got, err := e.Unwrap(nil, wrapped, 1); err != nil || string(got) != "x" {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestSecretIsNeverPrinted(t *testing.T) {
	key := Key{ID: 7, Secret: [32]byte(bytes.Repeat([]byte{'z'}, 32))}
	var out bytes.Buffer
	for _, value := range []any{key, &key, []Key{key}, struct{ Keys []Key }{[]Key{key}}, newEnvelope(t, S2, key)} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Fatal(err)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	for _, trace := range []string{"zzzz", "122 122", "122,122", "7a7a7a7a", "0x7a, 0x7a", "=122)", "enp6"} {
		if strings.Contains(out.String(), trace) {
			t.Errorf("%q shows in:\n%s", trace, &out)
		}
	}
	if got := fmt.Sprint(key); got != "key 7" {
		t.Errorf("printed as %q", got)
	}
}

func TestCodecText(t *testing.T) {
	for codec, name := range map[Codec]string{None: "none", S2: "s2", Zstd: "zstd"} {
		text, err := codec.MarshalText()
		back := Codec(99)
		if err = errors.Join(err, back.UnmarshalText(bytes.ToUpper(text))); err != nil || string(text) != name || codec.String() != name || back != codec {
			t.Errorf("%s: text %q, back %v, error %v", name, text, back, err)
		}
	}
	if err := new(Codec).UnmarshalText([]byte("gzip")); !errors.Is(err, ErrCodec) {
		t.Errorf("gzip: %v", err)
	}
	if _, err := Codec(9).MarshalText(); !errors.Is(err, ErrCodec) || Codec(9).String() != "Codec(9)" {
		t.Errorf("%v: %v", Codec(9), err)
	}
}
