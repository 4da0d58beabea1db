// Package crashsim holds the tests that crash the production code on a simulated
// disk. It exports nothing.
//
// A run is a random workload, fixed by one seed, over several lives of a process.
// Before each call that writes, the run copies the disk as a power cut or kill -9
// would leave it, recovers the copy and compares it with a ledger of what the caller
// had been promised. Each such recovery is one crash state. Some are crashed in
// turn, during recovery and after appending.
//
//	go test -v ./internal/crashsim                          # prints the counts
//	go test -v ./internal/crashsim -states 1000000 -seed 7  # longer, with other runs
//
// A failure prints the flags that repeat its run alone.
package crashsim
