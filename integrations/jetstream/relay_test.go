package jetstream_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
	"github.com/walchan/walchan/integrations/jetstream"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
)

// single is one server with the stream, and a source that is connected to it.
func single(t *testing.T, change func(*js.StreamConfig)) (*source, *nats.Conn, *natstest.Admin) {
	node := natstest.Start(t, nil)
	admin := natstest.Connect(t, node.ClientURL())
	admin.SetStream(change)
	return newSource(t), connect(t, node.ClientURL()), admin
}

func TestRunFollowsTheChannelUntilItIsSealed(t *testing.T) {
	s, conn, admin := single(t, nil)
	_, wait := s.start(jetstream.Run, conn)
	n := 0
	for _, more := range []int{1, 2, 499, 500, 501, 1, 20_000} {
		s.put(numbered(n, n+more)...)
		n += more
		admin.AwaitCount(n)
	}
	check(t, s.ch.Seal(t.Context()))
	check(t, wait())
	wantNumbered(t, admin, 1, n)
	if answers := conn.Stats().InMsgs; !s.stats().Finished || answers > uint64(n/10) {
		t.Fatalf("%d answers for %d events, and stats are %+v", answers, n, s.stats())
	}
}

func TestLargeEventsFillTheWindowAndGoOn(t *testing.T) {
	s, conn, admin := single(t, nil)
	for range 40 {
		s.put(channel.Event{Body: make([]byte, 900<<10)})
	}
	check(t, s.drain(conn))
	if s.wantLag(0); admin.Count() != 40 {
		t.Fatalf("the stream has %d messages", admin.Count())
	}
}

func TestTheStreamDropsRepeats(t *testing.T) {
	s, conn, admin := single(t, nil)
	check(t, s.ch.SetLimits(t.Context(), channel.Limits{RetainBytes: 1 << 30}))
	s.opts.AckTimeout = natstest.Patience
	s.put(numbered(0, 1200)...)
	check(t, s.drain(conn))
	s.put(numbered(1200, 2000)...)
	check(t, s.consumer.Seek(t.Context(), channel.AtOldest()))
	check(t, s.drain(conn))
	wantNumbered(t, admin, 1, 2000)
	if s.wantLag(0); s.log.String() != "" {
		t.Fatalf("repeats caused failures: %s", &s.log)
	}
}

func TestAStreamWithoutBatchesGetsOneEventAtATime(t *testing.T) {
	s, conn, admin := single(t, func(c *js.StreamConfig) { c.AllowBatchPublish = false })
	s.put(numbered(0, 700)...)
	check(t, s.drain(conn))
	wantNumbered(t, admin, 1, 700)
	s.awaitLog("allow_batched", 1)
}

func TestWhatCanNeverBeAcceptedIsSetAside(t *testing.T) {
	s, conn, admin := single(t, func(c *js.StreamConfig) { c.MaxMsgSize = 200 << 10 })
	refused := []channel.Event{ // by the server's max_payload, the stream, and the format
		{Body: make([]byte, 2<<20)},
		{Body: make([]byte, 300<<10)},
		{Headers: []channel.Header{{Name: "h", Value: []byte(strings.Repeat("v", 70<<10))}}},
	}
	s.put(refused[0])
	for i, e := range []channel.Event{refused[1], refused[2], refused[1], refused[0]} {
		s.put(append(numbered(i*700, (i+1)*700), e)...)
	}

	s.opts.DeadLetters = nil
	if stays, ok := errors.AsType[*worker.EventError](s.drain(conn)); !ok || stays.Offset != 0 || s.stats().Held != 0 {
		t.Fatalf("without dead letters: %v, %+v", stays, s.stats())
	}
	s.wantLag(2805)

	s.opts.DeadLetters = s.dead
	check(t, s.drain(conn))
	wantNumbered(t, admin, 1, 2800)
	var causes []string
	for e, err := range s.dead.Events(t.Context(), channel.AtOldest()) {
		check(t, err)
		causes = append(causes, string(e.Headers[len(e.Headers)-2].Value))
	}
	for i, word := range []string{"payload", "message size", "header size", "message size", "payload"} {
		if len(causes) != 5 || !strings.Contains(causes[i], word) {
			t.Fatalf("the dead letters say %q", causes)
		}
	}
}

func TestAMissingStreamLosesNothing(t *testing.T) {
	node := natstest.Start(t, nil)
	s, admin := newSource(t), natstest.Connect(t, node.ClientURL())
	s.put(numbered(0, 1000)...)
	_, wait := s.start(jetstream.Drain, connect(t, node.ClientURL()))
	s.awaitLog("no stream", 3)

	// A subscriber that answers is no stream either.
	impostor, err := admin.Conn().Subscribe(s.opts.Subject, func(m *nats.Msg) { _ = m.Respond([]byte("{}")) })
	check(t, err)
	s.awaitLog("other than a stream", 2)
	check(t, impostor.Unsubscribe())
	s.wantLag(1000)

	admin.SetStream(nil)
	check(t, wait())
	wantNumbered(t, admin, 1, 1000)
}

func TestAFullStreamLosesNothingAndKeepsOrder(t *testing.T) {
	// A small event would fit where the large one before it does not.
	s, conn, admin := single(t, func(c *js.StreamConfig) { c.MaxBytes, c.Discard = 100<<10, js.DiscardNew })
	events := numbered(0, 600)
	events[300].Key = []byte(strings.Repeat("k", 60<<10))
	events[301].Key = events[300].Key
	s.put(events...)
	_, wait := s.start(jetstream.Drain, conn)
	s.awaitLog(`"cannot publish"`, 3)
	if stored, lag := admin.Count(), s.stats().Lag; stored > 301 || lag != uint64(600-stored) {
		t.Fatalf("the stream has %d events, and the lag is %d", stored, lag)
	}
	admin.SetStream(nil)
	check(t, wait())
	wantNumbered(t, admin, 1, 600)
	s.wantLag(0)
}

func TestADeniedPermissionLosesNothing(t *testing.T) {
	deny := &server.SubjectPermission{Deny: []string{">"}}
	for name, denied := range map[string]*server.Permissions{"publish": {Publish: deny}, "subscribe": {Subscribe: deny}} {
		t.Run(name, func(t *testing.T) {
			users := func(relay *server.Permissions) []*server.User {
				return []*server.User{{Username: "admin", Password: "a"}, {Username: "relay", Password: "r", Permissions: relay}}
			}
			node := natstest.Start(t, func(o *server.Options) { o.Users = users(denied) })
			s, admin := newSource(t), natstest.Connect(t, node.ClientURL(), nats.UserInfo("admin", "a"))
			admin.SetStream(nil)
			s.put(numbered(0, 1000)...)
			_, wait := s.start(jetstream.Drain, connect(t, node.ClientURL(), nats.UserInfo("relay", "r")))
			s.awaitLog("Permissions Violation", 1)
			s.wantLag(1000)

			granted := node.Options.Clone()
			granted.Users = users(&server.Permissions{ // all that a relay needs
				Publish:   &server.SubjectPermission{Allow: []string{s.opts.Subject}},
				Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>"}},
			})
			check(t, node.ReloadOptions(granted))
			check(t, wait())
			wantNumbered(t, admin, 1, 1000)
		})
	}
}

func TestRelayRidesOutAnOutageFromItsStart(t *testing.T) {
	node := natstest.Start(t, nil)
	s, url := newSource(t), node.ClientURL()
	admin := natstest.Connect(t, url)
	admin.SetStream(nil)
	node.Stop()
	s.put(numbered(0, 20_000)...)
	_, wait := s.start(jetstream.Drain, connect(t, url))
	s.awaitLog("not connected", 3)
	s.wantLag(20_000)

	node.Restart()
	natstest.Eventually(t, func(context.Context) error {
		if s.stats().Offset == 0 {
			return errors.New("nothing is acknowledged")
		}
		return nil
	})
	node.Stop()
	node.Restart()
	check(t, wait())
	wantNumbered(t, admin, 1, 20_000)
}

func TestAnOperatorCanSkipWhatIsWaiting(t *testing.T) {
	node := natstest.Start(t, nil)
	s, admin := newSource(t), natstest.Connect(t, node.ClientURL())
	s.put(numbered(100, 110)...)
	s.put(numbered(0, 5)...)
	s.put(numbered(200, 201)...)
	s.put(numbered(5, 10)...)
	_, wait := s.start(jetstream.Drain, connect(t, node.ClientURL()))
	s.awaitLog("no stream", 2)
	check(t, s.consumer.Seek(t.Context(), channel.AtOffset(10)))
	s.awaitLog("no stream", strings.Count(s.log.String(), "no stream")+3)
	check(t, s.consumer.AckRange(15, 16))
	admin.SetStream(nil)
	check(t, wait())
	wantNumbered(t, admin, 1, 10)
}

func TestStoppingLeavesEventsUnacknowledged(t *testing.T) {
	node := natstest.Start(t, nil)
	for _, want := range []error{context.Canceled, nats.ErrConnectionClosed, channel.ErrClosed} {
		s, conn := newSource(t), connect(t, node.ClientURL())
		s.put(numbered(0, 10)...)
		cancel, wait := s.start(jetstream.Run, conn)
		s.awaitLog("cannot publish", 1)
		map[error]func(){
			context.Canceled:         cancel,
			nats.ErrConnectionClosed: conn.Close,
			channel.ErrClosed:        func() { check(t, s.ch.Close()) },
		}[want]()
		wantErr(t, wait(), want)
		if s.wantLag(10); !errors.Is(want, channel.ErrClosed) && (s.stats().Held > 0 || conn.NumSubscriptions() > 0) {
			t.Errorf("after %v: %+v, and %d subscriptions", want, s.stats(), conn.NumSubscriptions())
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	s, conn, _ := single(t, nil)
	bad := []jetstream.Options{{Subject: "a", AckTimeout: -1}, {Subject: "a", MaxRetryDelay: -1}, {Subject: "a", DeadLetters: s.ch}}
	for _, subject := range []string{"", "a.", ".a", "a..b", "a.*", "a.>", "a b", "a\r\nb", "a\x00", strings.Repeat("a", 1025)} {
		bad = append(bad, jetstream.Options{Subject: subject})
	}
	for _, opts := range bad {
		wantErr(t, jetstream.Drain(t.Context(), s.consumer, conn, opts), channel.ErrInvalid)
	}
	wantErr(t, jetstream.Drain(t.Context(), nil, conn, s.opts), channel.ErrInvalid)
	wantErr(t, jetstream.Drain(t.Context(), s.consumer, nil, s.opts), channel.ErrInvalid)
}
