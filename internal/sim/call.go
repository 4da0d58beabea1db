package sim

import (
	"errors"
	"io/fs"
)

// Op names a kind of call to the disk.
type Op string

// The calls that a [Hook] sees.
const (
	Mkdir    Op = "mkdir"
	List     Op = "list"
	Open     Op = "open"
	Create   Op = "create"
	Stat     Op = "stat"
	Rename   Op = "rename"
	Remove   Op = "remove"
	SyncDir  Op = "syncdir"
	Lock     Op = "lock"
	Space    Op = "space"
	Read     Op = "read"
	Write    Op = "write"
	Allocate Op = "allocate"
	Truncate Op = "truncate"
	Sync     Op = "sync"
	Map      Op = "map"
	Msync    Op = "msync"
	Unmap    Op = "unmap"
	Close    Op = "close"
)

// Syncs reports whether the call makes something durable.
func (op Op) Syncs() bool { return op == Sync || op == Msync || op == SyncDir }

// Writes reports whether the call can change what a crash leaves. Only such a call
// can lack space.
func (op Op) Writes() bool {
	switch op {
	case Mkdir, Create, Rename, Remove, Lock, Write, Allocate, Truncate:
		return true
	}
	return op.Syncs()
}

// Call is one call to the disk. Path is the name that the file was opened by.
type Call struct {
	Op   Op
	Path string
}

// Hook runs before each call, outside the disk's lock, so it may crash or use the
// disk. An error fails the call as a real one might fail: half of a write or an
// allocation is done, and a file is closed all the same.
type Hook func(Call) error

var (
	// ErrIO is EIO, for a [Hook] to return.
	ErrIO = errors.New("input/output error")
	// ErrIgnore is what a [Hook] returns to have a sync report success and do nothing.
	ErrIgnore = errors.New("sync ignored")
	// ErrMisuse is a call that some supported system refuses, or that would fault.
	ErrMisuse = errors.New("call breaks the contract of package disk")
)

// do runs a call under the disk's lock, unless the hook fails it.
func (d *Disk) do(op Op, path string, call func() error) error {
	return d.doPart(op, path, func(fault error) error {
		if fault != nil {
			return fault
		}
		return call()
	})
}

// doPart is do for a call that has an effect even when it fails.
func (d *Disk) doPart(op Op, path string, call func(fault error) error) error {
	var fault error
	if hook := d.hook.Load(); hook != nil {
		fault = (*hook)(Call{op, path})
	}
	if op.Syncs() && errors.Is(fault, ErrIgnore) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := call(fault); err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}
