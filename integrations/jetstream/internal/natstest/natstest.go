// Package natstest runs real NATS servers on 127.0.0.1, for this module's tests.
package natstest

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream captures every subject under "events".
const Stream = "EVENTS"

// Patience only turns a hang into a failure.
const Patience = time.Minute

// Check fails the test on an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually repeats try until it succeeds.
func Eventually(tb testing.TB, try func(context.Context) error) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(5 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Second)
		err := try(ctx)
		if cancel(); err == nil {
			return
		} else if time.Now().After(deadline) {
			tb.Fatalf("gave up: %v", err)
		}
	}
}

// Node is a server that keeps its ports and its files when it is restarted.
type Node struct {
	*server.Server
	Options *server.Options
	tb      testing.TB
}

// Start runs one server, after configure has changed its options.
func Start(tb testing.TB, configure func(*server.Options)) *Node {
	tb.Helper()
	n := &Node{tb: tb, Options: &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: tb.TempDir(), NoLog: true, NoSigs: true,
	}}
	if configure != nil {
		configure(n.Options)
	}
	n.Restart()
	tb.Cleanup(n.Stop)
	return n
}

// Restart starts a node that is stopped.
func (n *Node) Restart() {
	n.tb.Helper()
	opts := n.Options.Clone()
	s, err := server.NewServer(opts)
	Check(n.tb, err)
	if s.Start(); !s.ReadyForConnections(Patience) {
		n.tb.Fatal("the server did not start")
	}
	n.Server, n.Options.Port, n.Options.Cluster.Port = s, opts.Port, opts.Cluster.Port
}

// Stop shuts the node down.
func (n *Node) Stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// Cluster is some nodes that know each other.
type Cluster []*Node

// StartCluster runs three servers.
func StartCluster(tb testing.TB) (c Cluster) {
	tb.Helper()
	// A clustered server needs a route to start, so a first one learns a free port.
	seed := Start(tb, func(o *server.Options) {
		o.JetStream, o.Cluster = false, server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}
	})
	seed.Stop()
	routes := []*url.URL{{Scheme: "nats", Host: fmt.Sprintf("127.0.0.1:%d", seed.Options.Cluster.Port)}}
	for i := range 3 {
		node := Start(tb, func(o *server.Options) {
			o.ServerName, o.Cluster, o.Routes = fmt.Sprint("n", i), seed.Options.Cluster, routes
			if i > 0 {
				o.Cluster.Port = server.RANDOM_PORT
			}
		})
		if c = append(c, node); i > 0 {
			routes = append(routes, &url.URL{Scheme: "nats", Host: node.ClusterAddr().String()})
		}
	}
	for _, node := range c {
		node.Options.Routes = routes
	}
	Eventually(tb, func(context.Context) error {
		for _, node := range c {
			if len(node.JetStreamClusterPeers()) == len(c) {
				return nil
			}
		}
		return fmt.Errorf("the cluster has no leader that knows all %d nodes", len(c))
	})
	return c
}

// URLs returns the address of every node.
func (c Cluster) URLs() string {
	urls := make([]string, len(c))
	for i, node := range c {
		urls[i] = fmt.Sprintf("nats://127.0.0.1:%d", node.Options.Port)
	}
	return strings.Join(urls, ",")
}

// Leader waits for the stream to have a leader, and returns it.
func (c Cluster) Leader() (leader *Node) {
	c[0].tb.Helper()
	Eventually(c[0].tb, func(context.Context) error {
		for _, node := range c {
			if len(c) == 1 || node.Running() && node.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, Stream) {
				leader = node
				return nil
			}
		}
		return fmt.Errorf("stream %s has no leader", Stream)
	})
	return leader
}

// Admin is a client that sets the stream up and reads it.
type Admin struct {
	jetstream.JetStream
	tb testing.TB
}

// Connect returns an Admin.
func Connect(tb testing.TB, urls string, options ...nats.Option) *Admin {
	tb.Helper()
	conn, err := nats.Connect(urls, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))...)
	Check(tb, err)
	tb.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	Check(tb, err)
	return &Admin{js, tb}
}

// SetStream creates or changes the stream. Unless change says otherwise it is on
// disk and takes batches.
func (a *Admin) SetStream(change func(*jetstream.StreamConfig)) {
	a.tb.Helper()
	config := jetstream.StreamConfig{Name: Stream, Subjects: []string{"events.>"}, AllowBatchPublish: true, Duplicates: time.Hour}
	if change != nil {
		change(&config)
	}
	Eventually(a.tb, func(ctx context.Context) error {
		_, err := a.CreateOrUpdateStream(ctx, config)
		return err
	})
}

// Count returns how many messages the stream has.
func (a *Admin) Count() (n int) {
	a.tb.Helper()
	Eventually(a.tb, func(ctx context.Context) error {
		stream, err := a.Stream(ctx, Stream)
		if err == nil {
			n = int(stream.CachedInfo().State.Msgs)
		}
		return err
	})
	return n
}

// AwaitCount waits until the stream has at least n messages.
func (a *Admin) AwaitCount(n int) {
	a.tb.Helper()
	Eventually(a.tb, func(context.Context) error {
		if got := a.Count(); got < n {
			return fmt.Errorf("the stream has %d messages of %d", got, n)
		}
		return nil
	})
}

// Messages returns all that the stream has, in order.
func (a *Admin) Messages() (all []jetstream.Msg) {
	a.tb.Helper()
	n := a.Count()
	var reader jetstream.Consumer
	Eventually(a.tb, func(ctx context.Context) (err error) {
		reader, err = a.OrderedConsumer(ctx, Stream, jetstream.OrderedConsumerConfig{})
		return err
	})
	messages, err := reader.Messages(jetstream.PullMaxMessages(5000))
	Check(a.tb, err)
	defer messages.Stop()
	for len(all) < n {
		msg, err := messages.Next(jetstream.NextMaxWait(Patience))
		Check(a.tb, err)
		all = append(all, msg)
	}
	return all
}
