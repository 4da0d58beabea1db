// Package control lets walinspect change and back up the channel of a running agent.
//
// The agent calls [Serve], which answers HTTP on a Unix socket in the channel's
// directory. There is no port, and the socket is as private as the channel's files.
//
// Each operation is written once, against an open channel. An [Operator] runs it either
// in this process ([Local]) or in the agent's ([Dial]), with the same outcome and errors.
package control
