package control

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/walchan/walchan/channel"
)

// SocketName is the socket's name in the channel's directory.
const SocketName = "control.sock"

// The errors of this package, for [errors.Is].
var (
	// ErrNotServing means that no process answers on the directory's socket.
	ErrNotServing = errors.New("no agent serves the channel")
	// ErrPathTooLong means that the socket's path does not fit in an address: about 100 bytes.
	ErrPathTooLong = errors.New("path is too long for a Unix socket")
)

func socketPath(dir string) (string, error) {
	const limit = len(syscall.RawSockaddrUnix{}.Path) - 1
	path := filepath.Join(dir, SocketName)
	if path[0] == '@' { // which would name an abstract socket, outside every directory
		path = "." + string(filepath.Separator) + path
	}
	if len(path) > limit {
		return "", fmt.Errorf("%w: %s has %d bytes, and the limit is %d; reach the directory through a shorter symbolic link",
			ErrPathTooLong, path, len(path), limit)
	}
	return path, nil
}

// Every request is a POST, and every answer a reply. A backup's follows its stream, in a trailer.
const (
	doRoute     = "/v1/do"
	statsRoute  = "/v1/stats"
	backupRoute = "/v1/backup"

	replyTrailer   = "Walchan-Reply"
	maxRequestSize = 64 << 10
)

type reply[T any] struct {
	Result T            `json:"result"`
	Error  *remoteError `json:"error,omitempty"`
}

func newReply[T any](result T, err error) reply[T] {
	if err == nil {
		return reply[T]{Result: result}
	}
	remote := &remoteError{Message: err.Error()}
	remote.Range, _ = errors.AsType[*channel.RangeError](err)
	for name, kind := range errorKinds {
		if errors.Is(err, kind) {
			remote.Kinds = append(remote.Kinds, name)
		}
	}
	return reply[T]{Error: remote}
}

func (r *reply[T]) unpack() (T, error) {
	if r.Error != nil {
		return r.Result, r.Error
	}
	return r.Result, nil
}

// errorKinds are the errors that keep their identity across the socket.
var errorKinds = map[string]error{
	"closed":          channel.ErrClosed,
	"failed":          channel.ErrFailed,
	"full":            channel.ErrFull,
	"invalid":         channel.ErrInvalid,
	"not_found":       channel.ErrNotFound,
	"outcome_unknown": channel.ErrOutcomeUnknown,
	"too_large":       channel.ErrTooLarge,
	"view_damaged":    channel.ErrViewDamaged,
}

// remoteError is an error of the agent's.
type remoteError struct {
	Message string              `json:"message"`
	Kinds   []string            `json:"kinds,omitempty"`
	Range   *channel.RangeError `json:"range,omitempty"`
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Unwrap() (causes []error) {
	for _, name := range e.Kinds {
		if kind, known := errorKinds[name]; known {
			causes = append(causes, kind)
		}
	}
	if e.Range != nil {
		causes = append(causes, e.Range)
	}
	return causes
}
