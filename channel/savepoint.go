package channel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Savepoint passes emit the files of a copy of the channel: its events, consumers and
// views at one position. Names are relative, with forward slashes. Encrypted data
// stays so. Package backup makes a stream of it.
//
// Producers and consumers carry on. What is yet to be copied is not reclaimed, and
// attaching a view, dropping one and Close wait for emit to return. Nor is a view's
// changelog trimmed, so under [Options.MaxBytes] changes may find the channel full.
func (c *Channel) Savepoint(ctx context.Context, emit func(name string, size int64, content io.Reader) error) error {
	if err := takeBoth(ctx, c.done, c.turn, c.viewsTurn); err != nil {
		return err
	}
	defer c.viewsTurn.give()
	c.saving.Store(true)
	defer c.saving.Store(false)
	c.turn.give()
	if err := c.checkWritable(ctx); err != nil {
		return err
	}
	p := &pin{offset: ^uint64(0)}
	c.reclaimMu.Lock() // a trim under way has chosen its floor without the pin
	c.mu.Lock()
	c.pins[p] = struct{}{}
	c.mu.Unlock()
	c.reclaimMu.Unlock()
	defer c.unpin(p)
	for _, a := range c.attached() {
		defer a.store.Hold()()
	}
	send := func(name string, size int64, content io.Reader) error {
		return emit(filepath.ToSlash(name), size, &interruptible{ctx: ctx, closed: c.done, Reader: content})
	}

	saved, regions, err := c.copyRegions(ctx)
	for i := 0; i < len(regions) && err == nil; i++ {
		err = send(regions[i].name, int64(len(regions[i].content)), bytes.NewReader(regions[i].content))
	}
	if err != nil {
		return asFull(err)
	}
	err = c.segments.Export(saved.Position, func(s wal.Segment, size int64, content io.Reader) error {
		c.mu.Lock()
		c.reclaimIfHeldBy(p)
		p.position = s.Start
		c.mu.Unlock()
		return send(s.Name(), size, content)
	})
	for i := 0; i < len(saved.State.Views) && err == nil; i++ {
		err = c.exportView(saved.State.Views[i], send)
	}
	return err
}

type copiedFile struct {
	name    string
	content []byte
}

// copyRegions checkpoints, and reads both regions before the next checkpoint.
func (c *Channel) copyRegions(ctx context.Context) (saved replay.Checkpoint, files []copiedFile, err error) {
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	if err := c.save(ctx); err != nil {
		return saved, nil, err
	}
	regions := c.regions.Regions()
	saved, err = replay.ReadCheckpoint(c.regions, regions[0])
	for _, region := range regions {
		err = errors.Join(err, disk.WithContent(c.host.Disk, filepath.Join(c.dir, region.Name), func(file *io.SectionReader) error {
			content, err := io.ReadAll(file)
			files = append(files, copiedFile{name: region.Name, content: content})
			return err
		}))
	}
	return saved, files, err
}

func (c *Channel) exportView(saved *replay.View, send disk.Emit) (err error) {
	c.mu.Lock()
	a := c.attachmentOf(c.state.View(saved.ID))
	c.mu.Unlock()
	var store *viewstore.Store
	if a != nil {
		store = a.store
	} else if store, err = c.openStore(saved, true); err != nil {
		return err
	} else {
		defer func() { err = errors.Join(err, store.Close()) }()
	}
	return store.Export(saved.Version, func(name string, size int64, content io.Reader) error {
		return send(filepath.Join(saved.Dir(), name), size, content)
	})
}

// interruptible ends a long copy when its context or its channel does.
type interruptible struct {
	ctx    context.Context
	closed <-chan struct{}
	io.Reader
}

func (r *interruptible) Read(b []byte) (int, error) {
	select {
	case <-r.closed:
		return 0, ErrClosed
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	default:
		return r.Reader.Read(b)
	}
}
