package jetstream

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/walchan/walchan/channel"
)

// HeaderKey is the message header that has an event's key, unless that is empty.
const HeaderKey = "Walchan-Key"

// What NATS would refuse, alter or obey travels after one of these, in base64.
const (
	escapedName  = "Walchan-Header-"
	escapedValue = "base64:"
)

var nameEncoding = base64.RawURLEncoding // its alphabet is legal in a name

// setHeaders makes h the headers of an event's message.
func setHeaders(h nats.Header, e *channel.Event) {
	clear(h)
	h.Set(nats.MsgIdHdr, e.ID())
	if len(e.Key) > 0 {
		h.Set(HeaderKey, encodeValue(e.Key))
	}
	for _, header := range e.Headers {
		h.Add(encodeName(header.Name), encodeValue(header.Value))
	}
}

func encodeName(name string) string {
	illegal := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"()/,:;<=>?@[\]{}`, r) }
	// The server takes a Nats- header as an order, such as to purge the stream, and
	// a client takes an empty message with a Status for the server's own.
	reserved := hasPrefixFold(name, "Nats-") || name == "Status" || name == HeaderKey || strings.HasPrefix(name, escapedName)
	if name == "" || reserved || strings.ContainsFunc(name, illegal) || hidesID(name) {
		return escapedName + nameEncoding.EncodeToString([]byte(name))
	}
	return name
}

func encodeValue(value []byte) string {
	text := string(value)
	if !utf8.Valid(value) || strings.ContainsFunc(text, unicode.IsControl) || strings.TrimSpace(text) != text ||
		strings.HasPrefix(text, escapedValue) || hidesID(text) {
		return escapedValue + base64.StdEncoding.EncodeToString(value)
	}
	return text
}

// hidesID reports whether text could end the server's search for the message id,
// which gives up at two adjacent mentions of the name.
func hidesID(text string) bool { return strings.Contains(text, nats.MsgIdHdr) }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// Decode returns the key, headers and body of the event that a relay published as a
// message, byte for byte. The headers are sorted by name, and those of one name are
// in their first order. The event's ID is the message's [nats.MsgIdHdr].
//
// An escape that no relay wrote is [channel.ErrInvalid].
func Decode(header nats.Header, data []byte) (channel.Event, error) {
	e := channel.Event{Body: data}
	for wireName := range header {
		if hasPrefixFold(wireName, "Nats-") {
			continue
		}
		name, err := unescape(wireName, escapedName, nameEncoding)
		if err != nil {
			return channel.Event{}, err
		}
		for _, text := range header[wireName] {
			value, err := unescape(text, escapedValue, base64.StdEncoding)
			if err != nil {
				return channel.Event{}, err
			}
			if wireName == HeaderKey {
				e.Key = value
			} else {
				e.Headers = append(e.Headers, channel.Header{Name: string(name), Value: value})
			}
		}
	}
	slices.SortStableFunc(e.Headers, func(a, b channel.Header) int { return strings.Compare(a.Name, b.Name) })
	return e, nil
}

func unescape(text, prefix string, encoding *base64.Encoding) ([]byte, error) {
	encoded, escaped := strings.CutPrefix(text, prefix)
	if !escaped {
		return []byte(text), nil
	}
	decoded, err := encoding.DecodeString(encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %.60q in a header: %w", channel.ErrInvalid, text, err)
	}
	return decoded, nil
}
