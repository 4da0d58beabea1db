package backup_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
)

// BenchmarkBackup copies 256 MiB of events. Beside the restore, "device" is a plain write
// and sync of as many bytes.
func BenchmarkBackup(b *testing.B) {
	ch := must(channel.Open(b.TempDir(), channel.Options{}))
	defer func() { check(ch.Close()) }()
	event := channel.Event{Body: bytes.Repeat([]byte("x"), 1<<20)}
	for range 256 {
		must(ch.Put(ctx, event))
	}
	stream := bytes.NewBuffer(make([]byte, 0, 257<<20))
	size := must(backup.Write(ctx, ch, stream)).Bytes
	run := func(name string, once func(path string)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			path := filepath.Join(b.TempDir(), "copy")
			for b.Loop() {
				once(path)
				b.StopTimer()
				check(os.RemoveAll(path))
				b.StartTimer()
			}
		})
	}
	run("write", func(string) { must(backup.Write(ctx, ch, io.Discard)) })
	run("restore", func(path string) { must(backup.Restore(ctx, bytes.NewReader(stream.Bytes()), path)) })
	run("device", func(path string) {
		f := must(os.Create(path))
		must(f.Write(stream.Bytes()))
		check(f.Sync())
		check(f.Close())
	})
}
