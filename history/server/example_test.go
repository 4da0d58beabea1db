package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/history/server"
)

func Example() {
	dir := must(os.MkdirTemp("", "history"))
	defer func() { _ = os.RemoveAll(dir) }()
	archives := filepath.Join(dir, "archives")

	// An agent records a run.
	ch := must(channel.Open(filepath.Join(dir, "queue"), channel.Options{}))
	rec := must(history.Record(ch, archives, history.Options{}))
	if err := errors.Join(rec.Put("version", "1.4.2"), ch.Close(), rec.Close()); err != nil {
		fmt.Println(err)
	}

	// The same program, or another, serves it. To keep polling: go fetcher.Run(ctx).
	store := must(server.OpenStore(filepath.Join(dir, "cache"), server.Bolt))
	defer func() { _ = store.Close() }()
	fetcher := must(server.NewFetcher(store, server.Options{Dirs: []string{archives}}))
	must(fetcher.Poll(context.Background()))
	mux := http.NewServeMux()
	mux.Handle("/history/", http.StripPrefix("/history", fetcher.Handler()))

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/history/runs/"+rec.ID()+"/user/version", nil))
	fmt.Println(answer.Code, answer.Body)
	// Output: 200 "1.4.2"
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
