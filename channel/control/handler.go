package control

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/walchan/walchan/channel"
)

// maxStall is how long a backup's reader may take nothing. Meanwhile the agent cannot
// reclaim what is yet to be copied.
const maxStall = 5 * time.Minute

func newHandler(op Operator) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+doRoute, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize))
		decoder.DisallowUnknownFields() // a newer client's request must not be half understood
		if err := decoder.Decode(&request); err != nil {
			send(w, newReply(Outcome{}, fmt.Errorf("%w: the agent cannot read the request: %w", channel.ErrInvalid, err)))
			return
		}
		send(w, newReply(op.Do(r.Context(), request)))
	})
	mux.HandleFunc("POST "+statsRoute, func(w http.ResponseWriter, r *http.Request) {
		send(w, newReply(op.Stats(r.Context())))
	})
	mux.HandleFunc("POST "+backupRoute, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Trailer", replyTrailer)
		if encoded, err := json.Marshal(newReply(op.Backup(r.Context(), impatientWriter{w}))); err == nil {
			w.Header().Set(replyTrailer, string(encoded))
		}
	})
	return mux
}

func send[T any](w http.ResponseWriter, r reply[T]) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(r) // it fails only if the client has gone
}

// impatientWriter fails a write that has made no headway for maxStall.
type impatientWriter struct{ to http.ResponseWriter }

func (w impatientWriter) Write(b []byte) (int, error) {
	if err := http.NewResponseController(w.to).SetWriteDeadline(time.Now().Add(maxStall)); err != nil {
		return 0, err
	}
	return w.to.Write(b)
}
