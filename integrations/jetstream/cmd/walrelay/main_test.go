package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
)

var check = natstest.Check

func execute(ctx context.Context, stderr io.Writer, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, natstest.Patience)
	defer cancel()
	var out strings.Builder
	cmd := newCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(stderr)
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

// backlog returns the directory of a closed channel with some bodies.
func backlog(t *testing.T, opts channel.Options, bodies ...string) string {
	t.Helper()
	ch, err := channel.Open(filepath.Join(t.TempDir(), "queue"), opts)
	check(t, err)
	for _, body := range bodies {
		_, err := ch.Put(t.Context(), channel.Event{Body: []byte(body)})
		check(t, err)
	}
	check(t, ch.Close())
	return ch.Dir()
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestDrainsAnEncryptedChannelAndSetsAsideWhatIsTooLarge(t *testing.T) {
	node := natstest.Start(t, nil)
	admin := natstest.Connect(t, node.ClientURL())
	admin.SetStream(nil)
	keys := []channel.Key{{ID: 1, Secret: [32]byte(bytes.Repeat([]byte{0xab}, 32))}}
	dir := backlog(t, channel.Options{Keys: keys}, "one", strings.Repeat("secret", 1<<20), "two")
	t.Setenv("NATS_URL", node.ClientURL())
	args := []string{"--subject", "events.a", "--key-file", writeFile(t, []byte("1 "+strings.Repeat("ab", 32))), dir + "/"}

	for _, want := range []string{"3 events done, 1 of them set aside; 0 left\n", "0 events done, 0 of them set aside; 0 left\n"} {
		if out, err := execute(t.Context(), io.Discard, args...); err != nil || out != want {
			t.Fatalf("got %q, %v, want %q", out, err, want)
		}
	}
	if got := admin.Messages(); len(got) != 2 || string(got[0].Data()) != "one" || string(got[1].Data()) != "two" {
		t.Fatalf("the stream has %d messages", len(got))
	}
	dead, err := channel.Open(dir+".dead", channel.Options{ReadOnly: true})
	check(t, err)
	if _, err := dead.Event(0); !errors.As(err, new(*channel.KeyError)) {
		t.Errorf("reading the dead letter without its key: %v", err)
	}
	check(t, dead.Close())
}

func TestMistakesAreNamed(t *testing.T) {
	url := natstest.Start(t, nil).ClientURL()
	dir, missing := backlog(t, channel.Options{Consumers: []string{"http"}}, "one"), filepath.Join(t.TempDir(), "missing")
	running, err := channel.Open(t.TempDir(), channel.Options{})
	check(t, err)
	defer func() { check(t, running.Close()) }()
	for cause, args := range map[string][]string{
		`"subject" not set`: {dir},
		"wildcards":         {"--subject", "events.*", dir},
		"not found":         {"--subject", "a", missing},
		"jetstream.Run":     {"--subject", "a", running.Dir()},
		`one of ["http"]`:   {"--subject", "a", dir},
		"tlskey":            {"--subject", "a", "--tlscert", missing, dir},
		"rootCA":            {"--subject", "a", "--tlsca", missing, dir},
		"dead letters":      {"--subject", "a", "--consumer", "http", "--dead-letters", dir, dir},
	} {
		_, err := execute(t.Context(), io.Discard, append(args, "--server", url)...)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want a word of %s", args, err, cause)
		}
	}
}
