//go:build ignore

// Reads a message as a relay's subscriber would, which needs no server. install-test
// runs it.
package main

import (
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/walchan/walchan/integrations/jetstream"
)

func main() {
	e, err := jetstream.Decode(nats.Header{"Walchan-Key": {"walchan"}}, []byte("hello"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s\n", e.Key, e.Body)
}
