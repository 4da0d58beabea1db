package otel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
)

// Config is the extension's section of the Collector's configuration.
type Config struct {
	// Directory gets a folder for each client. It is created if need be.
	Directory string `mapstructure:"directory"`
	// MaxSize is the size in bytes that new items may bring one client's files to,
	// from 1 MiB up. Zero leaves only the volume as the limit.
	MaxSize int64 `mapstructure:"max_size"`
	// SyncInterval, if above zero, has no batch wait for the disk. All of them
	// survive kill -9, and a power cut loses about the last interval.
	SyncInterval time.Duration `mapstructure:"sync_interval"`

	_ struct{} // so that fields can be added
}

const minMaxSize = 1 << 20

// Validate names each setting that is wrong.
func (c *Config) Validate() error {
	var errs []error
	if c.Directory == "" {
		errs = append(errs, errors.New("directory is required"))
	}
	if c.MaxSize != 0 && c.MaxSize < minMaxSize {
		errs = append(errs, fmt.Errorf("max_size is %d bytes, and must be 0 or at least %d", c.MaxSize, minMaxSize))
	}
	if c.SyncInterval < 0 {
		errs = append(errs, fmt.Errorf("sync_interval is %v, and must not be negative", c.SyncInterval))
	}
	return errors.Join(errs...)
}

// NewFactory returns the factory of the walchan_storage extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(
		component.MustNewType("walchan_storage"),
		func() component.Config { return &Config{} },
		create,
		component.StabilityLevelBeta,
	)
}

func create(_ context.Context, settings extension.Settings, config component.Config) (extension.Extension, error) {
	c := config.(*Config)
	if err := c.Validate(); err != nil {
		return nil, err
	}
	return &storageExtension{config: *c, logger: settings.Logger, clients: map[string]*client{}}, nil
}
