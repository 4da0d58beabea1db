package wal

import (
	"errors"
	"path/filepath"

	"github.com/walchan/walchan/internal/disk"
)

// LockName is the file that a directory's one writer holds locked.
const LockName = "lock"

// Open locks a directory, creating it if need be, and recovers its log.
func Open(path string, opts Options) (l *Log, err error) {
	if opts, err = opts.withDefaults(); err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(opts.Host.Disk, path); err != nil {
		return nil, err
	}
	lock, err := opts.Host.Disk.Lock(filepath.Join(path, LockName))
	if err != nil {
		return nil, err
	}
	d, err := OpenDir(path, opts)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	tail, err := d.Scan(d.First(), func(Frame) error { return nil })
	if err == nil {
		l, err = d.Start(tail, opts.SegmentSize)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close(), lock.Close())
	}
	l.lock = lock
	l.PrepareAhead()
	return l, nil
}

// Start carries out what a scan planned, and returns the log, synced and ready to
// append to. The caller must have kept other writers out since before [OpenDir].
// Start can be interrupted at any point. Closing the log closes d.
//
// The segment size replaces the option's, which a caller may only know by now. No
// background work runs until [Log.PrepareAhead] or the first full segment.
func (d *Dir) Start(t Tail, segmentSize int64) (*Log, error) {
	for d.opts.ID == 0 {
		d.opts.ID = ID(d.opts.Host.Uint64())
	}
	l := newLog(d, t)
	l.SetSegmentSize(segmentSize)
	if err := l.resume(t); err != nil {
		return nil, errors.Join(err, l.unmapAll())
	}
	l.end, l.synced = max(t.End, l.active.firstFrame()), max(t.End, l.active.firstFrame())
	return l, nil
}

func (l *Log) resume(t Tail) (err error) {
	// The last writer may have died between a rename and its sync.
	if err := l.fs.SyncDir(l.path); err != nil {
		return err
	}
	for _, s := range l.Segments() {
		switch {
		case s.End() <= t.Synced:
		case s.Start <= t.End:
			err = l.rewrite(s, t)
		default:
			err = l.adoptOrDiscard(s, t)
		}
		if err != nil {
			return err
		}
	}
	if t.homeless {
		l.highest = max(l.highest, t.End)
		l.active, err = l.prepare(MinSegmentSize, l.startSize(), hurry)
		return err
	}
	s, err := l.inspect(t.End)
	if err == nil && s.flaw != "" {
		err = &DamageError{From: t.End, To: s.End(), File: s.Name(), Reason: s.flaw}
	}
	if err == nil {
		l.active, err = l.mapSegment(s.header)
	}
	return err
}

// adoptOrDiscard deals with a segment past the end of the log. One that was
// prepared and never used is kept. One that holds cut frames must not be entered
// again with the same salt.
func (l *Log) adoptOrDiscard(segment Segment, t Tail) error {
	s, err := l.inspect(segment.Start)
	if err != nil {
		return err
	}
	if l.next == nil && s.flaw == "" && s.Start >= t.stale {
		l.next, err = l.mapSegment(s.header)
		return err
	}
	return l.discard(segment)
}

// rewrite makes a segment's part of the kept tail durable, and buries the frames
// past it. A buried frame keeps a tag that scans find, so that if this sync fails
// and leaves the change in the cache alone, the next recovery makes it again.
func (l *Log) rewrite(segment Segment, t Tail) (err error) {
	s, err := l.inspect(segment.Start)
	from, to := max(t.Synced, segment.firstFrame()), min(max(t.End, t.litter), s.readable)
	if err != nil || from >= to {
		return err
	}
	f, err := l.fs.Open(l.pathOf(segment), disk.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	f.Advise(disk.NoReadahead)
	buf := make([]byte, min(to-from, maxRead))
	for at := from; at < to; at += maxRead {
		b := buf[:min(to-at, maxRead)]
		if _, err := f.ReadAt(b, int64(at-s.Start)); err != nil {
			return err
		}
		if at+Position(len(b)) > t.End {
			kept := max(t.End, at) - at
			s.salt.bury(at+kept, b[kept:])
		}
		if _, err := f.WriteAt(b, int64(at-s.Start)); err != nil {
			return err
		}
	}
	return f.Sync()
}

// bury spoils every tag in b, which starts at position at.
func (s salt) bury(at Position, b []byte) {
	for i := s.indexTag(at, b); i < len(b); i += s.indexTag(at+Position(i), b[i:]) {
		le.PutUint32(b[i:], s.tag(at+Position(i))^buriedBit)
		i += frameAlign
	}
}
