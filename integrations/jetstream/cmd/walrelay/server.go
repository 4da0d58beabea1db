package main

import (
	"cmp"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/walchan/walchan/integrations/jetstream"
)

// server says how to reach NATS. Secrets come from files and the environment, since
// any user can read a command line.
type server struct {
	urls, creds, nkey      string
	tlsCA, tlsCert, tlsKey string
	tlsFirst               bool
}

func (s *server) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.urls, "server", "", "URLs, separated by commas (default $NATS_URL, or "+nats.DefaultURL+")")
	flags.StringVar(&s.creds, "creds", "", "a credentials file; or set $NATS_USER and $NATS_PASSWORD, or $NATS_TOKEN")
	flags.StringVar(&s.nkey, "nkey", "", "a file with an NKey seed")
	flags.StringVar(&s.tlsCA, "tlsca", "", "a file with the authorities to trust, in place of the system's")
	flags.StringVar(&s.tlsCert, "tlscert", "", "a file with the client's certificate")
	flags.StringVar(&s.tlsKey, "tlskey", "", "a file with the client's key")
	flags.BoolVar(&s.tlsFirst, "tlsfirst", false, "start TLS before the server speaks")
}

func (s *server) connect(log *slog.Logger) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("walrelay"),
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")),
		nats.Token(os.Getenv("NATS_TOKEN")),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("the server objects", "error", err) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("cannot connect", "error", err) }),
	}
	if s.creds != "" {
		options = append(options, nats.UserCredentials(s.creds))
	}
	if s.nkey != "" {
		option, err := nats.NkeyOptionFromSeed(s.nkey)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	if s.tlsCA != "" {
		options = append(options, nats.RootCAs(s.tlsCA))
	}
	if s.tlsCert != "" {
		options = append(options, nats.ClientCert(s.tlsCert, s.tlsKey))
	}
	if s.tlsFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return jetstream.Connect(cmp.Or(s.urls, os.Getenv("NATS_URL"), nats.DefaultURL), options...)
}
