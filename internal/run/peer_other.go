//go:build !linux

package run

import "net"

// peer can only assume that the client is the command itself.
func (r *runner) peer(*net.UnixConn) (arguments, env []string) { return r.Command, nil }
