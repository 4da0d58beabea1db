package jetstream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
)

// awkward has what NATS would refuse, trim, obey or mistake for its own.
var awkward = []string{
	"", "plain", "two words", " ", "\t", "\r\n", "\x00", "\xff", "é", "\u00a0", ":", "%", "base64:", "all", "404",
	"Nats-Rollup", "nats-rollup", "Nats-Msg-Id", "Nats-Expected-Stream", "Nats-Batch-Id", "Status", "Description",
	"Walchan-Key", "Walchan-Header-", "walchan-error",
}

func TestKeysAndHeadersSurviveByteForByte(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	text := func() (s string) {
		for range 1 + random.IntN(3)/2 {
			s += awkward[random.IntN(len(awkward))]
		}
		return s
	}
	events := []channel.Event{
		{},
		{Headers: []channel.Header{{Name: "Nats-Rollup", Value: []byte("all")}, {Name: "Status", Value: []byte("404")}}},
	}
	for range 2000 {
		e := channel.Event{Key: []byte(text()), Body: []byte(text())}
		for range random.IntN(5) {
			e.Headers = append(e.Headers, channel.Header{Name: text(), Value: []byte(text())})
		}
		events = append(events, e)
	}
	s, conn, admin := single(t, func(c *js.StreamConfig) { c.AllowRollup = true })
	check(t, s.ch.SetLimits(t.Context(), channel.Limits{RetainBytes: 1 << 30}))
	s.put(events...)
	check(t, s.drain(conn))
	check(t, s.consumer.Seek(t.Context(), channel.AtOldest())) // and none of it hides the id
	check(t, s.drain(conn))

	messages := admin.Messages()
	if s.wantLag(0); len(messages) != len(events) {
		t.Fatalf("the stream has %d messages for %d events", len(messages), len(events))
	}
	describe := func(e channel.Event, id string) string {
		return fmt.Sprintf("%s %q %q %q", id, e.Key, e.Headers, e.Body)
	}
	for want, err := range s.ch.Events(t.Context(), channel.AtOldest()) {
		check(t, err)
		slices.SortStableFunc(want.Headers, func(a, b channel.Header) int { return strings.Compare(a.Name, b.Name) })
		msg := messages[want.Offset]
		got, err := jetstream.Decode(msg.Headers(), msg.Data())
		check(t, err)
		if got, want := describe(got, msg.Headers().Get(nats.MsgIdHdr)), describe(want, want.ID()); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOrdinaryHeadersNeedNoDecoding(t *testing.T) {
	s, conn, admin := single(t, nil)
	s.put(channel.Event{Key: []byte("host 7"), Headers: []channel.Header{{Name: "content-Type", Value: []byte("text/plain; 100% é")}}})
	check(t, s.drain(conn))
	if h := admin.Messages()[0].Headers(); h.Get(jetstream.HeaderKey) != "host 7" || h.Get("content-Type") != "text/plain; 100% é" {
		t.Fatalf("the headers are %q", h)
	}
}

func TestDecodeRefusesABadEscape(t *testing.T) {
	for _, h := range []nats.Header{{"a": {"base64:!"}}, {"Walchan-Header-!": {"v"}}} {
		_, err := jetstream.Decode(h, nil)
		wantErr(t, err, channel.ErrInvalid)
	}
}
