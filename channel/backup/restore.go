package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
)

// Restore reads a backup from r, to its end, into a directory that is empty or absent.
// When it returns nil the channel survives a power cut, and is ready for [channel.Open].
//
// After an error it leaves nothing behind. After a crash the directory refuses to open,
// with [channel.ErrRestoring], and another Restore starts it afresh.
//
// Its errors include [ErrCorrupt], [ErrNotEmpty], [channel.ErrLocked], [channel.ErrFull]
// and [channel.ErrVersion].
func Restore(ctx context.Context, r io.Reader, dir string) (Summary, error) {
	summary, err := restore(ctx, disk.OS(), r, dir)
	if errors.Is(err, disk.ErrNoSpace) {
		err = fmt.Errorf("%w: %w", channel.ErrFull, err)
	}
	if err != nil {
		return Summary{}, fmt.Errorf("restore into %s: %w", dir, err)
	}
	return summary, nil
}

func restore(ctx context.Context, fsys disk.FS, r io.Reader, dir string) (Summary, error) {
	if dir == "" {
		return Summary{}, fmt.Errorf("%w: no directory is named", channel.ErrInvalid)
	}
	in, err := newDecoder(r)
	if err != nil {
		return Summary{}, err
	}
	to := &target{fs: fsys, dir: dir}
	u := unpacker{in: in, to: to}
	if err = to.claim(); err == nil {
		err = u.run(ctx)
	}
	if err == nil {
		err = to.publish()
	}
	if err != nil {
		return Summary{}, errors.Join(err, to.abandon())
	}
	_ = to.unlock() // the restore stands whatever comes of this
	return u.summary, nil
}

// unpacker turns records into files.
type unpacker struct {
	in      *decoder
	to      *target
	summary Summary

	file     disk.File // being written, if any
	at, size uint64    // in it
}

func (u *unpacker) run(ctx context.Context) (err error) {
	defer func() {
		if u.file != nil {
			err = errors.Join(err, u.file.Close())
		}
	}()
	for ctx.Err() == nil {
		r, err := u.in.read()
		switch {
		case err != nil:
		case r.kind == kindFile:
			err = u.startFile(string(r.payload), r.number)
		case r.kind == kindData:
			err = u.writeData(r.number, r.payload)
		case r.kind == kindEnd:
			return u.finish(r.number)
		default:
			err = corrupt("it has a record of kind %d", r.kind)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (u *unpacker) startFile(name string, size uint64) (err error) {
	if !isChannelFile(name) || size > math.MaxInt64 {
		return corrupt("no channel has a file %.200q of %d bytes", name, size)
	}
	if err := u.endFile(); err != nil {
		return err
	}
	if u.file, err = u.to.create(name, int64(size)); errors.Is(err, fs.ErrExist) {
		return corrupt("it has %q twice", name)
	}
	u.at, u.size = 0, size
	u.summary.Files++
	u.summary.FileBytes += int64(size)
	return err
}

func (u *unpacker) writeData(at uint64, data []byte) error {
	if u.file == nil || at < u.at || at > u.size || uint64(len(data)) > u.size-at {
		return corrupt("the data before byte %d has no place in a file", u.in.size)
	}
	u.at = at + uint64(len(data))
	_, err := u.file.WriteAt(data, int64(at))
	return err
}

func (u *unpacker) endFile() error {
	f := u.file
	if f == nil {
		return nil
	}
	u.file = nil
	err := f.Sync()
	f.Advise(disk.Evict) // large writes have made large cached units, which would slow every commit
	return errors.Join(err, f.Close())
}

func (u *unpacker) finish(files uint64) error {
	if files == 0 || files != uint64(u.summary.Files) {
		return corrupt("it has %d files, and its end counts %d", u.summary.Files, files)
	}
	u.summary.Bytes = u.in.size
	if err := u.in.expectEOF(); err != nil {
		return err
	}
	return u.endFile()
}
