package run

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes every descendant our child once its parent has ended.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// peer returns the id, arguments and variables of the process at the other end. Each is one empty word if it cannot be read.
func (*runner) peer(socket *net.UnixConn) (pid int32, arguments, env []string) {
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
	return pid, words("cmdline"), words("environ")
}
