//go:build !linux

package run

import "net"

func adoptOrphans() {}

// peer can only assume that the client is the command itself.
func (r *runner) peer(*net.UnixConn) (pid int32, arguments, env []string) { return 0, r.Command, nil }
