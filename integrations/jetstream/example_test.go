package jetstream_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleRun() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "walchan"))
	defer func() { _ = os.RemoveAll(dir) }()

	// A server and a stream, which would be somewhere else.
	broker := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true}))
	broker.Start()
	defer broker.Shutdown()
	admin := must(js.New(must(jetstream.Connect(broker.ClientURL()))))
	defer admin.Conn().Close()
	stream := must(admin.CreateStream(ctx, js.StreamConfig{Name: "LOGS", Subjects: []string{"logs.>"}, AllowBatchPublish: true}))

	ch := must(channel.Open(filepath.Join(dir, "queue"), channel.Options{}))
	defer func() { _ = ch.Close() }()
	must(ch.Put(ctx, channel.Event{Key: []byte("sshd"), Body: []byte("session opened")}))
	_ = ch.Seal(ctx) // so that Run returns once the stream has everything

	conn := must(jetstream.Connect(broker.ClientURL()))
	defer conn.Close()
	consumer := must(ch.Consumer("jetstream", channel.ConsumerOptions{}))
	fmt.Println("Run:", jetstream.Run(ctx, consumer, conn, jetstream.Options{Subject: "logs.host7"}))

	msg := must(stream.GetMsg(ctx, 1))
	e := must(jetstream.Decode(msg.Header, msg.Data))
	fmt.Printf("%s: %s: %s\n", msg.Subject, e.Key, e.Body)
	// Output:
	// Run: <nil>
	// logs.host7: sshd: session opened
}
