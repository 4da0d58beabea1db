// Package faults holds only tests: the twenty kinds of fault that
// docs/durability.md lists, tried on real files through the public API.
//
// A plain go test takes seconds. These make it longer:
//
//	-full              every byte, where the usual run takes a sample
//	WALCHAN_KILLS=100  rounds of kill -9
//	WALCHAN_CUTS=100   power cuts on each file system; needs root
package faults
