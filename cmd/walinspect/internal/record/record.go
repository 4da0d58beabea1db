// Package record is the JSON form of an event, which `dump` and `take` print and `put`
// reads back. Bytes that are UTF-8 are a string, and others go in a field of the same
// name with "_base64" added.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/walchan/walchan/channel"
)

// MaxSize bounds a record: JSON spends up to six bytes on one.
const MaxSize = 7 * channel.MaxTxSize

// ErrInvalid reports a line that is not a record.
var ErrInvalid = errors.New("not an event as `dump --json` prints it")

// Event is the record of one event.
type Event struct {
	Offset     uint64    `json:"offset"`
	Time       time.Time `json:"time"`
	ID         string    `json:"id"`
	Key        *string   `json:"key,omitempty"`
	KeyBase64  []byte    `json:"key_base64,omitempty"`
	Headers    []header  `json:"headers,omitempty"`
	Body       *string   `json:"body,omitempty"`
	BodyBase64 []byte    `json:"body_base64,omitempty"`
}

type header struct {
	Name        *string `json:"name,omitempty"`
	NameBase64  []byte  `json:"name_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

// Split returns bytes as the pair of fields that holds them. One of the two is nil.
func Split(b []byte) (text *string, binary []byte) {
	if utf8.Valid(b) {
		return new(string(b)), nil
	}
	return nil, b
}

// Of returns an event's record.
func Of(e *channel.Event) Event {
	r := Event{Offset: e.Offset, Time: e.Time.UTC(), ID: e.ID(), Headers: make([]header, len(e.Headers))}
	if len(e.Key) > 0 {
		r.Key, r.KeyBase64 = Split(e.Key)
	}
	for i, h := range e.Headers {
		to := &r.Headers[i]
		to.Name, to.NameBase64 = Split([]byte(h.Name))
		to.Value, to.ValueBase64 = Split(h.Value)
	}
	r.Body, r.BodyBase64 = Split(e.Body)
	return r
}

// Parse returns the key, headers and body of a record. It refuses whatever it would
// otherwise drop or alter, so that other JSON is never stored as empty events.
func Parse(line []byte) (channel.Event, error) {
	e, err := parse(line)
	if err != nil {
		return channel.Event{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return e, nil
}

func parse(line []byte) (e channel.Event, err error) {
	if !utf8.Valid(line) {
		return e, errors.New("it is not UTF-8")
	}
	var r struct {
		Event
		// The channel assigns these three anew, so their form does not matter.
		Offset json.RawMessage `json:"offset"`
		Time   json.RawMessage `json:"time"`
		ID     json.RawMessage `json:"id"`
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return e, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return e, errors.New("more follows the object")
	}
	if r.Body == nil && r.BodyBase64 == nil {
		return e, errors.New(`it has neither "body" nor "body_base64"`)
	}
	join := func(name string, text *string, binary []byte) []byte {
		if text == nil {
			return binary
		} else if binary != nil {
			err = fmt.Errorf(`it has both "%s" and "%[1]s_base64"`, name)
		}
		return []byte(*text)
	}
	e.Key, e.Body = join("key", r.Key, r.KeyBase64), join("body", r.Body, r.BodyBase64)
	for _, h := range r.Headers {
		e.Headers = append(e.Headers, channel.Header{
			Name: string(join("name", h.Name, h.NameBase64)), Value: join("value", h.Value, h.ValueBase64),
		})
	}
	return e, err
}
