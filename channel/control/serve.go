package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/walchan/walchan/channel"
)

// Server answers on a channel's socket.
type Server struct {
	path    string
	socket  fs.FileInfo
	http    *http.Server
	stopped chan struct{} // closed once the listener is
	close   func() error
}

// sockets orders this process's changes to socket files. A server may still be stopping
// when the directory's next owner starts one.
var sockets sync.Mutex

// Serve starts answering on a socket in the channel's directory, until the channel or
// the server is closed. An idle server costs no wake-ups. It takes over the socket of any
// earlier server, such as one that was killed.
//
// An error leaves the channel as it was, so an agent can log it and carry on. It may be
// [ErrPathTooLong], or [channel.ErrFull] where even a socket needs free space, as on XFS.
// A server that has started needs none.
func Serve(ch *channel.Channel) (*Server, error) {
	s, err := serve(ch)
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("%w: %w", channel.ErrFull, err)
	}
	if err != nil {
		return nil, fmt.Errorf("serve channel %s: %w", ch.Dir(), err)
	}
	return s, nil
}

func serve(ch *channel.Channel) (*Server, error) {
	// Only the holder of the lock may replace the socket. A channel that has failed still
	// holds it, and is one that an operator wants to see.
	if err := ch.Sync(context.Background()); errors.Is(err, channel.ErrReadOnly) || errors.Is(err, channel.ErrClosed) {
		return nil, err
	}
	path, err := socketPath(ch.Dir())
	if err != nil {
		return nil, err
	}
	s := &Server{path: path, stopped: make(chan struct{})}
	listener, err := s.listen()
	if err != nil {
		return nil, err
	}
	s.http = &http.Server{Handler: newHandler(Local(ch)), ReadHeaderTimeout: time.Minute}
	s.close = sync.OnceValue(s.shutDown)
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(listener) // a client learns of a failure from the closed socket
	}()
	go func() {
		select {
		case <-ch.Done():
			_ = s.close() // Close returns it, to a caller who cares
		case <-s.stopped:
		}
	}()
	return s, nil
}

func (s *Server) listen() (net.Listener, error) {
	sockets.Lock()
	defer sockets.Unlock()
	if stale, err := os.Lstat(s.path); err == nil {
		if stale.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s is not a socket: %w", s.path, fs.ErrExist)
		}
		if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: s.path})
	if err != nil {
		return nil, err
	}
	if err = os.Chmod(s.path, 0o600); err == nil {
		s.socket, err = os.Lstat(s.path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	listener.SetUnlinkOnClose(false) // by then the name may be another server's
	return listener, nil
}

// Close removes the socket, and cuts off the requests under way. It may be called again,
// and after the channel's Close.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	err := errors.Join(s.removeSocket(), s.http.Close())
	<-s.stopped
	return err
}

// removeSocket runs while the listener is open, which keeps the file's identity from reuse.
func (s *Server) removeSocket() error {
	sockets.Lock()
	defer sockets.Unlock()
	now, err := os.Lstat(s.path)
	if err == nil && os.SameFile(now, s.socket) {
		err = os.Remove(s.path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
