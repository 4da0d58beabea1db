// Package bench is the harness behind walbench and the comparison with other stores.
//
// A [Spec] names one workload on one store. A [Runner] measures it in a child
// process and a folder of its own, and waits for the device afterwards, so that no
// run inherits another's heap, background work or dirty pages. A program that uses
// a Runner must therefore call [Serve] first thing in main.
package bench
