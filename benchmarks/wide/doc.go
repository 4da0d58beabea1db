// Package wide holds Go benchmarks of the features that have no target, each
// through the public API. Files go under TMPDIR.
package wide
