// Package fuzz holds only tests: native fuzz targets for every decoder of stored
// bytes, and for Open on a mutated directory.
//
// A random change nearly always stops at a checksum, so most targets can put the
// checksums right again, by their own reading of docs/format.md. They run on the
// simulated disk, so an input alone reproduces a failure.
//
//	go test ./fuzz                                  the seeds
//	go test ./fuzz -fuzz FuzzOpen -fuzztime 10m     one target
package fuzz
