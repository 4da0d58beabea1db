// Package e2e tests and measures the storage extension behind the Collector's own
// queue, and in a Collector process. It is a module apart, so that the extension
// does not require the whole Collector.
package e2e
