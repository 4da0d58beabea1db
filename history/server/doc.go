// Package server collects the archives that package history writes, from any number
// of agents, and serves them over HTTP.
//
// A [Fetcher] polls archive directories into a [Store], and [Fetcher.Handler] serves
// what it has. The archives are the truth and the store is a cache: it can be
// deleted while no fetcher has it open, and is filled again.
package server
