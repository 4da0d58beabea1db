package channel

import (
	"context"

	"github.com/walchan/walchan/replay"
)

// Seal refuses puts for good. A consumer that has acknowledged everything then gets
// [io.EOF] from Take.
func (c *Channel) Seal(ctx context.Context) error {
	err := c.administer(ctx, func(ops replay.Ops) (replay.Ops, error) {
		if c.state.Sealed {
			return ops, nil
		}
		return ops.Append(replay.Op{Kind: replay.OpSeal}), nil
	})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sealed = true
		c.wakeReaders()
	}
	return err
}
