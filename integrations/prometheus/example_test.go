package prometheus_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/walchan/walchan/channel"
	walprom "github.com/walchan/walchan/integrations/prometheus"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleNewCollector() {
	dir := must(os.MkdirTemp("", "walchan"))
	defer func() { _ = os.RemoveAll(dir) }()
	ch := must(channel.Open(dir, channel.Options{Consumers: []string{"shipper"}}))
	defer func() { _ = ch.Close() }()
	must(ch.Put(context.Background(), channel.Event{Body: []byte("a")}, channel.Event{Body: []byte("b")}))

	registry := prometheus.NewRegistry()
	registry.MustRegister(walprom.NewCollector("logs", ch))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // serve this at /metrics

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "walchan_consumer_lag_events") {
			fmt.Print(line)
		}
	}
	// Output: walchan_consumer_lag_events{channel="logs",consumer="shipper"} 2
}
