//go:build !linux

package owner

import (
	"net"

	"golang.org/x/sys/unix"
)

func unixUser(fd int) (int, error) {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

func tcpUser(_, _ *net.TCPAddr) (int, error) { return 0, ErrUnknowable }
