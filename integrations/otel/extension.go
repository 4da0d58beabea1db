package otel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"

	"github.com/walchan/walchan/channel"
)

type storageExtension struct {
	config Config
	logger *zap.Logger

	mu      sync.Mutex
	host    component.Host
	clients map[string]*client // the latest of each folder, closed or not
}

var _ storage.Extension = (*storageExtension)(nil)

// Start keeps the host, to report to. Files are opened by GetClient.
func (e *storageExtension) Start(_ context.Context, host component.Host) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.host = host
	return nil
}

// Shutdown closes the clients that their components have left open.
func (e *storageExtension) Shutdown(ctx context.Context) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.clients {
		err = errors.Join(err, c.Close(ctx))
	}
	clear(e.clients)
	return err
}

// GetClient opens a component's store. One that is open already is [channel.ErrLocked].
func (e *storageExtension) GetClient(_ context.Context, kind component.Kind, id component.ID, name string) (storage.Client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	dir, host := filepath.Join(e.config.Directory, folderName(kind, id, name)), e.host
	c, err := openClient(dir, e.config, surroundings{
		logger: e.logger.With(zap.String("directory", dir)),
		report: func(err error) { componentstatus.ReportStatus(host, componentstatus.NewPermanentErrorEvent(err)) },
		open:   channel.Open,
		volume: func() (volume, error) { return measureVolume(dir) },
		sleep:  time.Sleep,
		timer:  func(f func()) timer { return time.AfterFunc(upkeepEvery, f) },
	})
	if err != nil {
		return nil, err
	}
	e.clients[dir] = c
	return c, nil
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9.-]+`)

// folderName is readable, and ends in a hash so that it is distinct whatever the
// file system makes of case, and never the name of one of file_storage's files.
func folderName(kind component.Kind, id component.ID, name string) string {
	const maxReadable = 100
	identity := fmt.Sprintf("%s %q %q", strings.ToLower(kind.String()), id, name)
	readable := unsafeInName.ReplaceAllString(strings.ToLower(identity), "_")
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s%x", readable[:min(len(readable), maxReadable)], sum[:8])
}

// surroundings is what a client needs of the Collector and the machine.
type surroundings struct {
	logger *zap.Logger
	report func(error) // that the client has stopped for good
	open   func(dir string, opts channel.Options) (*channel.Channel, error)
	volume func() (volume, error)
	sleep  func(time.Duration)
	timer  func(func()) timer // armed, for upkeepEvery
}

type timer interface {
	Reset(time.Duration) bool
	Stop() bool
}
