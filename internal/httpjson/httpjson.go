// Package httpjson answers HTTP requests with JSON that no browser takes for a page.
package httpjson

import (
	"encoding/json"
	"net/http"
)

// Write answers with a value.
func Write(w http.ResponseWriter, value any) {
	if encoded, err := json.Marshal(value); err != nil {
		Fail(w, http.StatusInternalServerError, err)
	} else {
		WriteRaw(w, http.StatusOK, encoded)
	}
}

// Fail answers with {"error": message}.
func Fail(w http.ResponseWriter, status int, err error) {
	encoded, _ := json.Marshal(map[string]string{"error": err.Error()}) // text always encodes
	WriteRaw(w, status, encoded)
}

// WriteRaw answers with what is JSON already.
func WriteRaw(w http.ResponseWriter, status int, encoded []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // a client that has gone needs no telling
}
