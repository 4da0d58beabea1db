//go:build ignore

// The least that a user of the library writes. install-test runs it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/walchan/walchan/channel"
)

func main() {
	ch, err := channel.Open(os.Args[1], channel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer ch.Close()
	if _, err := ch.Put(context.Background(), channel.Event{Body: []byte("hello")}); err != nil {
		log.Fatal(err)
	}
	e, err := ch.Event(0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d %s\n", e.Offset, e.Body)
}
