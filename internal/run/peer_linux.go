package run

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// peer returns the arguments and variables of the process at the other end. Each is one empty word if it cannot be read.
func (*runner) peer(socket *net.UnixConn) (arguments, env []string) {
	var pid int32
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = peer.Pid
			}
		})
	}
	words := func(file string) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		return strings.Split(string(text), "\x00")
	}
	return words("cmdline"), words("environ")
}
