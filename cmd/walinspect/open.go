package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/keyfile"
	"github.com/walchan/walchan/replay"
)

// read gives use the channel as a recovery would find it now, without the lock.
func (c *call) read(use func(*channel.Channel) error) error {
	return c.open(channel.Options{ReadOnly: true}, use)
}

// change gives use a channel that exists, under the lock.
func (c *call) change(use func(*channel.Channel) error) error {
	return c.open(channel.Options{MustExist: true}, use)
}

func (c *call) open(opts channel.Options, use func(*channel.Channel) error) (err error) {
	if c.keyFile != "" {
		if opts.Keys, err = keyfile.Read(c.keyFile); err != nil {
			return err
		}
	}
	if !opts.ReadOnly {
		if err := checkOwner(c.dir); err != nil {
			return err
		}
	}
	// Nothing else can free room while this process has the lock.
	opts.WhenFull = channel.Fail
	ch, err := channel.Open(c.dir, opts)
	if err != nil {
		return adviseOn(err, channel.ErrNotFound, noChannelAdvice)
	}
	return errors.Join(use(ch), ch.Close())
}

const noChannelAdvice = "check the path: DIR is the directory with the *.seg files, and only `put` and `restore` create one"

// recover is read for a verb that looks at the files, below the level of events.
func (c *call) recover(use func(*replay.Plan) error) error {
	p, err := replay.Recover(c.dir, replay.Options{Regions: checkpoint.Options{ReadOnly: true}})
	if err == nil && p.Recovery.New {
		err = errors.Join(replay.ErrNoChannel, p.Log.Close())
	}
	if err != nil {
		return adviseOn(fmt.Errorf("read channel %s: %w", c.dir, err), fs.ErrNotExist, noChannelAdvice)
	}
	return errors.Join(use(p), p.Log.Close())
}
