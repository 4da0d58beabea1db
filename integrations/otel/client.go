package otel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"

	"github.com/walchan/walchan/channel"
)

const (
	maxKeySize = 32 << 10 // as in file_storage
	readTries  = 8        // over about four seconds
)

// client is one component's [storage.Client].
//
// The Collector's queue discards an item whose dequeuing batch fails, so such a
// batch fails only when nothing can be written any more, not even that delete. For
// the same reason a batch ignores its context, as file_storage does.
type client struct {
	env surroundings

	mu      sync.Mutex // held across a whole call, sync included
	store   *store
	room    room
	held    held
	requeue requeue
	upkeep  upkeep
	stopped error // why every call fails
	closed  bool
}

var (
	_ storage.Client = (*client)(nil)
	_ storage.Walker = (*client)(nil)
)

func openClient(dir string, config Config, env surroundings) (*client, error) {
	v, err := env.volume()
	if err != nil {
		return nil, err
	}
	segment := segmentSize(config.MaxSize, v)
	s, gone, err := openStore(dir, segment, config, env)
	if err != nil {
		return nil, asFull(err)
	}
	c := &client{env: env, store: s, room: room{store: s, volume: env.volume, maxSize: config.MaxSize, segment: segment}}
	if _, err := s.ch.Listen(c.hear); err != nil {
		return nil, errors.Join(err, s.ch.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range gone {
		c.held.add(write{key: key, deleted: true})
	}
	if err := c.tryFlush(); err != nil {
		return nil, errors.Join(err, s.ch.Close())
	}
	c.upkeep = upkeep{timer: env.timer(c.upkeepStep), armed: true}
	return c, nil
}

func (c *client) hear(n channel.Notice) {
	if failed, ok := n.(channel.Failed); ok && !errors.Is(failed.Err, channel.ErrClosed) {
		c.env.logger.Warn("Background work on the log has failed", zap.Error(failed.Err))
	}
}

// Get returns a key's value, which is nil only if there is none.
func (c *client) Get(ctx context.Context, key string) ([]byte, error) {
	op := storage.GetOperation(key)
	err := c.Batch(ctx, op)
	return op.Value, err
}

// Set stores a value.
func (c *client) Set(ctx context.Context, key string, value []byte) error {
	return c.Batch(ctx, storage.SetOperation(key, value))
}

// Delete removes a key, if there is one.
func (c *client) Delete(ctx context.Context, key string) error {
	return c.Batch(ctx, storage.DeleteOperation(key))
}

// Batch carries out all the operations, in order, or none.
func (c *client) Batch(_ context.Context, ops ...*storage.Operation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped != nil {
		return c.stopped
	}
	return c.outcome(c.batch(ops))
}

// Walk calls fn, which must not use the client, for every key. It then carries out
// the operations that fn has returned as one batch. It passes over damaged values.
func (c *client) Walk(ctx context.Context, fn storage.WalkFunc) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped != nil {
		return c.stopped
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var ops []*storage.Operation
	err := c.eachKey(func(key string) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		value, err := c.get(key)
		if value == nil {
			return unlessDamage(err)
		}
		more, err := fn(key, value)
		ops = append(ops, more...)
		return err
	})
	if err != nil && !errors.Is(err, storage.SkipAll) {
		return err
	}
	return c.outcome(c.batch(ops))
}

// Close syncs and releases the store. Closing it again does nothing.
func (c *client) Close(context.Context) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.upkeep.timer.Stop()
	if c.stopped == nil {
		if err = c.flush(); noRoom(err) {
			c.env.logger.Warn("The volume had no room for the queue's progress: requests may be sent again", zap.Error(err))
			err = nil
		}
	}
	c.closed, c.stopped = true, channel.ErrClosed
	return asFull(errors.Join(err, c.store.ch.Close()))
}

// The rest need mu.

// outcome puts an error in the Collector's terms, and stops the client if it is final.
func (c *client) outcome(err error) error {
	if errors.Is(err, channel.ErrFailed) {
		c.stop(err)
	}
	return asFull(err)
}

func (c *client) stop(cause error) {
	if c.stopped == nil {
		c.stopped = fmt.Errorf("storage has stopped, and keeps what it holds until the Collector restarts: %w", cause)
		c.env.logger.Error("Storage has stopped", zap.Error(cause))
		c.env.report(c.stopped)
	}
}

func (c *client) batch(ops []*storage.Operation) error {
	writes := writeSet{}
	var damage error
	reads := 0
	for _, op := range ops {
		if err := check(op); err != nil {
			return err
		}
		if op.Type != storage.Get {
			writes[op.Key] = write{key: op.Key, value: op.Value, deleted: op.Type == storage.Delete}
			continue
		}
		reads++
		if w, ok := writes[op.Key]; ok {
			op.Value = w.result()
			continue
		}
		var err error
		if op.Value, err = c.get(op.Key); unlessDamage(err) != nil {
			return err
		} else if err != nil {
			damage = err
		}
	}
	// The queue reads all its items in flight in one batch, and drops them all if
	// that fails. So among several reads a damaged value is logged, and is absent.
	if damage != nil && reads == 1 {
		return damage
	}
	return c.apply(writes.sorted())
}

func check(op *storage.Operation) error {
	switch {
	case op == nil:
		return fmt.Errorf("%w: an operation is nil", channel.ErrInvalid)
	case op.Type == storage.Get || op.Type == storage.Delete:
	case op.Type != storage.Set:
		return fmt.Errorf("%w: an operation of type %d", channel.ErrInvalid, op.Type)
	case op.Key == "":
		return fmt.Errorf("%w: the key is empty", channel.ErrInvalid)
	case len(op.Key) > maxKeySize:
		return fmt.Errorf("%w: a key of %d bytes, and the limit is %d", channel.ErrTooLarge, len(op.Key), maxKeySize)
	case len(op.Value) > channel.MaxTxSize:
		return fmt.Errorf("%w: a value of %d bytes, and the limit is %d", channel.ErrTooLarge, len(op.Value), channel.MaxTxSize)
	}
	return nil
}

// get returns a value for the caller to keep, or nil.
func (c *client) get(key string) ([]byte, error) {
	if w, ok := c.held.writes[key]; ok {
		return w.result(), nil
	}
	at, found, err := c.store.find(key)
	if err != nil || !found {
		return nil, err
	}
	value, err := c.store.read(key, at)
	if mayPass(err) {
		value, err = c.reread(key, at)
	}
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, errGone):
		return nil, nil
	case !mayPass(err):
		c.env.logger.Error("A value is lost to damage", zap.String("key", key), zap.Error(err))
	case c.isQueue(): // which would now delete the value, and then the next
		c.stop(err)
	}
	return nil, fmt.Errorf("read key %.40q: %w", key, err)
}

// reread rides out a failure such as a lack of file descriptors.
func (c *client) reread(key string, at slot) (value []byte, err error) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 15 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second}
	for range readTries {
		c.env.sleep(pauses.NextBackOff())
		if value, err = c.store.read(key, at); !mayPass(err) {
			break
		}
	}
	return value, err
}

func (c *client) isQueue() bool {
	_, found, err := c.store.find(metadataKey)
	return found || err != nil
}

func (c *client) eachKey(visit func(key string) error) error {
	for key := range c.held.writes {
		if err := visit(key); err != nil {
			return err
		}
	}
	return c.store.each(func(key string, _ slot) error {
		if _, ok := c.held.writes[key]; ok {
			return nil
		}
		return visit(key)
	})
}

func mayPass(err error) bool { return unlessDamage(err) != nil && !errors.Is(err, errGone) }

func unlessDamage(err error) error {
	if _, damage := errors.AsType[*channel.GapError](err); damage {
		return nil
	}
	return err
}
