//go:build ignore

// Stores a value as a Collector would. install-test runs it.
package main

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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, factory := context.Background(), otel.NewFactory()
	settings := extension.Settings{ID: component.NewID(factory.Type())}
	settings.Logger = zap.NewNop()
	ext, err := factory.Create(ctx, settings, &otel.Config{Directory: os.Args[1]})
	check(err)
	check(ext.Start(ctx, nil))
	client, err := ext.(storage.Extension).GetClient(ctx, component.KindExporter, component.MustNewID("otlp"), "logs")
	check(err)
	check(client.Set(ctx, "greeting", []byte("hello")))
	value, err := client.Get(ctx, "greeting")
	check(err)
	check(ext.Shutdown(ctx))
	fmt.Printf("%s: %s\n", factory.Type(), value)
}
