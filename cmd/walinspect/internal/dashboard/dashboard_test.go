package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fill leaves a closed channel of n events, of which "fast" has acknowledged half.
func fill(t *testing.T, n int, opts channel.Options) string {
	dir := t.TempDir()
	opts.SegmentSize, opts.SyncInterval, opts.Consumers = 4<<10, time.Second, []string{"fast", "slow"}
	ch := must(channel.Open(dir, opts))
	for i := range n {
		must(ch.Put(t.Context(), channel.Event{
			Key: []byte("secret key"), Headers: []channel.Header{{Name: "secret name", Value: []byte("secret value")}},
			Body: fmt.Appendf(nil, "secret %04d\x1b\xff%s", i, strings.Repeat(".", 900)),
		}))
	}
	if err := must(ch.Consumer("fast", channel.ConsumerOptions{})).AckRange(0, uint64(n/2)); err != nil {
		t.Fatal(err)
	}
	if err := ch.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

// ask calls a handler as if over a connection to 192.0.2.7. It opens no socket.
func ask(h http.Handler, method, host, target string) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7)})
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, target, nil)
	r.Host = host
	h.ServeHTTP(w, r)
	return w
}

func events(t *testing.T, l *Live, query string) (page eventPage, raw string) {
	t.Helper()
	w := ask(Handler(Options{Live: l}), http.MethodGet, "localhost", "/api/events?"+query)
	if err := json.Unmarshal(w.Body.Bytes(), &page); err != nil || w.Code != http.StatusOK {
		t.Fatalf("%s: got %d %s", query, w.Code, w.Body)
	}
	return page, w.Body.String()
}

func TestOnlyGETForAKnownHostIsAnswered(t *testing.T) {
	h := Handler(Options{Hosts: []string{"ops.example"}})
	for host, known := range map[string]bool{
		"127.0.0.1:7070": true, "[::1]:9": true, "LOCALHOST": true, "192.0.2.7:7070": true, "ops.example:443": true,
		"": false, "192.0.2.8": false, "other.example": false, "localhost.other.example": false, "127.0.0.1.other.example:7070": false,
	} {
		if w := ask(h, http.MethodGet, host, "/"); (w.Code == http.StatusOK) != known || !known && w.Code != http.StatusMisdirectedRequest {
			t.Errorf("host %q: got %d", host, w.Code)
		}
	}
	for _, method := range []string{http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodOptions} {
		if w := ask(h, method, "localhost", "/"); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("%s: got %d", method, w.Code)
		}
	}
}

func TestContentIsShownOnlyOnRequest(t *testing.T) {
	keys := []channel.Key{{ID: 1, Secret: [32]byte{1}}}
	dir := fill(t, 50, channel.Options{Keys: keys})
	if page, raw := events(t, must(Watch(dir, LiveOptions{Keys: keys})), ""); len(page.Rows) != pageEvents || strings.Contains(raw, "secret") {
		t.Errorf("without Bodies: %s", raw)
	}
	page, _ := events(t, must(Watch(dir, LiveOptions{Keys: keys, Bodies: true})), "from=7")
	if row := page.Rows[0]; !strings.HasPrefix(row.Body, `secret 0007\u001b\xff.`) || row.Key != "secret key" || row.Headers[0][1] != "secret value" {
		t.Errorf("with Bodies: %+v", row)
	}
	w := ask(Handler(Options{Live: must(Watch(dir, LiveOptions{Bodies: true}))}), http.MethodGet, "localhost", "/api/events")
	if w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), "--key-file") {
		t.Errorf("without the key: %d %s", w.Code, w.Body)
	}
}

func TestEventsArePagedPastDamage(t *testing.T) {
	dir := fill(t, 50, channel.Options{})
	for _, file := range must(filepath.Glob(filepath.Join(dir, "*.seg"))) {
		if err := os.WriteFile(file, bytes.Replace(must(os.ReadFile(file)), []byte("0003"), []byte("3000"), 1), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	l := must(Watch(dir, LiveOptions{}))
	for query, want := range map[string][2]uint64{
		"": {30, 50}, "from=45": {45, 50}, "from=999": {50, 50}, "time=2000-01-01T00:00:00Z": {0, 20}, "time=2200-01-01T00:00:00Z": {50, 50},
	} {
		if page, _ := events(t, l, query); page.From != want[0] || page.To != want[1] || uint64(len(page.Rows)) != want[1]-want[0] {
			t.Errorf("%q: got %+v, want %v", query, page, want)
		}
	}
	if page, _ := events(t, l, "from=2"); page.Rows[1].Lost != 1 || page.Rows[1].Offset != 3 || page.Rows[2].Offset != 4 {
		t.Errorf("got %+v", page.Rows)
	}
	if w := ask(Handler(Options{Live: l}), http.MethodGet, "localhost", "/api/events?from=-1"); w.Code != http.StatusBadRequest {
		t.Errorf("a negative offset: %d", w.Code)
	}
}

func TestALongLogFitsTheStrip(t *testing.T) {
	const n = 400
	look := must(Watch(fill(t, n, channel.Options{}), LiveOptions{})).latest.Load()
	s, segments, last := look.Strip, 0, cell{}
	for _, c := range s.Cells {
		if c.From != last.To || c.First != last.Next {
			t.Fatalf("%+v follows %+v", c, last)
		}
		segments, last = segments+c.Segments, c
	}
	if len(s.Cells) > maxCells || segments <= maxCells || segments != look.Stats.Segments || last.To != 1 || last.Next != n {
		t.Errorf("%d cells of %d segments, up to %+v", len(s.Cells), segments, last)
	}
	if fast := s.Consumers["fast"]; fast < 0.48 || fast > 0.52 || s.Consumers["slow"] != 0 {
		t.Errorf("the consumers are at %v", s.Consumers)
	}
	used, older := s.Checkpoints[0], s.Checkpoints[1]
	if !used.Used || older.Used || used.At != s.End || older.At >= used.At {
		t.Errorf("the checkpoints are %+v, and the end is %v", s.Checkpoints, s.End)
	}
}
