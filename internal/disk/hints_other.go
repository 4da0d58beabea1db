//go:build !linux

package disk

// Advise does nothing: the hints are about the Linux page cache.
func (osFile) Advise(Advice) {}
