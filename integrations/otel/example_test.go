package otel_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"

	"github.com/walchan/walchan/integrations/otel"
)

// A Collector does all this by itself, given the factory and a configuration.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "walchan")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	ctx, factory := context.Background(), otel.NewFactory()
	settings := extension.Settings{ID: component.NewID(factory.Type())}
	settings.Logger = zap.NewNop()
	ext, err := factory.Create(ctx, settings, &otel.Config{Directory: dir})
	check(err)
	check(ext.Start(ctx, nil))
	defer func() { check(ext.Shutdown(ctx)) }()

	client, err := ext.(storage.Extension).GetClient(ctx, component.KindExporter, component.MustNewID("otlp"), "logs")
	check(err)
	check(client.Set(ctx, "greeting", []byte("survives a power cut")))
	value, err := client.Get(ctx, "greeting")
	check(err)
	fmt.Printf("%s: %s\n", factory.Type(), value)
	// Output: walchan_storage: survives a power cut
}
