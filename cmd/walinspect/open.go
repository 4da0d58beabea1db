package main

import (
	"errors"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/keyfile"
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

// noteRecovery reports the damage that a recovery has stepped over.
func (c *call) noteRecovery(r channel.Recovery) {
	for i := range r.Damage {
		c.noteDamage(&r.Damage[i])
	}
}
