package main

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	broker "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A login sets a server up, and returns how the test and how walrelay get in.
type login func(t *testing.T, o *broker.Options) (admin []nats.Option, flags []string)

var logins = map[string]login{
	"password": func(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
		o.Username, o.Password = "u", "p"
		t.Setenv("NATS_USER", "u")
		t.Setenv("NATS_PASSWORD", "p")
		return []nats.Option{nats.UserInfo("u", "p")}, nil
	},
	"token": func(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
		o.Authorization = "t"
		t.Setenv("NATS_TOKEN", "t")
		return []nats.Option{nats.Token("t")}, nil
	},
	"nkey": func(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
		user := must(nkeys.CreateUser())
		o.Nkeys = []*broker.NkeyUser{{Nkey: must(user.PublicKey())}}
		seed := writeFile(t, must(user.Seed()))
		return []nats.Option{must(nats.NkeyOptionFromSeed(seed))}, []string{"--nkey", seed}
	},
	"credentials": func(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
		operator, user, resolver := must(nkeys.CreateOperator()), must(nkeys.CreateUser()), &broker.MemAccResolver{}
		addAccount := func(storage int64) nkeys.KeyPair {
			key := must(nkeys.CreateAccount())
			claims := jwt.NewAccountClaims(must(key.PublicKey()))
			claims.Limits.DiskStorage = storage
			check(t, resolver.Store(claims.Subject, must(claims.Encode(operator))))
			return key
		}
		o.TrustedKeys, o.AccountResolver = []string{must(operator.PublicKey())}, resolver
		o.SystemAccount = must(addAccount(0).PublicKey())
		token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(addAccount(jwt.NoLimit)))
		creds := writeFile(t, must(jwt.FormatUserConfig(token, must(user.Seed()))))
		return []nats.Option{nats.UserCredentials(creds)}, []string{"--creds", creds}
	},
	"mutual TLS": mutualTLS,
	"TLS first": func(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
		o.TLSHandshakeFirst = true
		admin, flags := mutualTLS(t, o)
		return append(admin, nats.TLSHandshakeFirst()), append(flags, "--tlsfirst")
	},
}

// mutualTLS uses one self-signed certificate for the authority and for both ends.
func mutualTLS(t *testing.T, o *broker.Options) ([]nats.Option, []string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	o.TLSTimeout, o.TLSConfig = natstest.Patience.Seconds(), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: pool,
	}
	cert := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
	return []nats.Option{nats.RootCAs(cert), nats.ClientCert(cert, key)}, []string{"--tlsca", cert, "--tlscert", cert, "--tlskey", key}
}

func TestEachWayToLogIn(t *testing.T) {
	for name, login := range logins {
		t.Run(name, func(t *testing.T) {
			var options []nats.Option
			var flags []string
			node := natstest.Start(t, func(o *broker.Options) { options, flags = login(t, o) })
			admin := natstest.Connect(t, node.ClientURL(), options...)
			admin.SetStream(nil)
			dir := backlog(t, channel.Options{}, "one", "two")
			_, err := execute(t.Context(), io.Discard, append(flags, "--server", node.ClientURL(), "--subject", "events.a", dir)...)
			if err != nil || admin.Count() != 2 {
				t.Fatalf("%v, and the stream has %d messages", err, admin.Count())
			}
		})
	}
}

// interrupter is a log that cancels once it is told some words.
type interrupter struct {
	words  string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(bytes.ToLower(p), []byte(i.words)) {
		i.cancel()
	}
	return len(p), nil
}

func TestARefusedLoginIsLoggedAndLosesNothing(t *testing.T) {
	for words, configure := range map[string]func(*broker.Options){
		"authorization violation": func(o *broker.Options) { o.Authorization = "t" },
		"certificate":             func(o *broker.Options) { mutualTLS(t, o) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		out, err := execute(ctx, interrupter{words, cancel},
			"--server", natstest.Start(t, configure).ClientURL(), "--subject", "events.a", backlog(t, channel.Options{}, "one"))
		if cancel(); !errors.Is(err, context.Canceled) || out != "0 events done, 0 of them set aside; 1 left\n" {
			t.Errorf("%s: got %q, %v", words, out, err)
		}
	}
}
