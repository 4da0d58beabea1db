package channel_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"github.com/walchan/walchan/channel"
)

// sum is a view that adds up numbers. A change is one varint.
type sum struct {
	mu        sync.Mutex
	applied   int64
	pending   []sumAt // applied, and not yet committed
	committed int64
}

type sumAt struct {
	version uint64
	total   int64
}

func (*sum) Kind() string { return "sum" }

func (s *sum) Restore(snapshot io.Reader) (err error) {
	s.committed, s.pending = 0, nil
	if snapshot != nil {
		err = binary.Read(snapshot, binary.LittleEndian, &s.committed)
	}
	s.applied = s.committed
	return err
}

func (s *sum) Apply(version uint64, change []byte) {
	n, _ := binary.Varint(change)
	s.applied += n
	s.pending = append(s.pending, sumAt{version, s.applied})
}

func (s *sum) Commit(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) > 0 && s.pending[0].version <= version {
		s.committed, s.pending = s.pending[0].total, s.pending[1:]
	}
}

func (s *sum) Freeze() func(io.Writer) error {
	total := s.Total()
	return func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, total) }
}

// Total shows committed state only. It is the one method that others call, hence mu.
func (s *sum) Total() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committed
}

// A view of one's own: the bytes ever put, kept exact because each change commits
// with its event.
func ExampleView() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	run := func(ctx context.Context, body string) (err error) {
		ch, err := channel.Open(dir, channel.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, ch.Close()) }()
		var bytes sum
		attached, err := ch.Attach(ctx, "bytes", &bytes)
		if err != nil {
			return err
		}
		err = ch.Update(ctx, func(tx *channel.Tx) error {
			return errors.Join(
				tx.Put(channel.Event{Body: []byte(body)}),
				tx.Change(attached, binary.AppendVarint(nil, int64(len(body)))))
		})
		fmt.Println("new:", attached.Restored().New, "total:", bytes.Total())
		return err
	}
	if err := errors.Join(run(context.Background(), "hello"), run(context.Background(), "again")); err != nil {
		log.Print(err)
	}
	// Output:
	// new: true total: 5
	// new: false total: 10
}
