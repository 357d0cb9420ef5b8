package link

import (
	"net"
	"syscall"
	"time"
)

// WatchClient does for the proxy what client_connection_check_interval does for
// the server, while the client goroutine is not reading: if the client has
// gone, it closes the server's socket. An interval of 0 watches nothing.
func (l *Link) WatchClient(interval time.Duration) (stop func()) {
	if interval <= 0 {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				if askSocket(l.config.Client, peerClosed) {
					_ = l.config.Server.Close()
					return
				}
			}
		}
	}()
	return func() { close(done) }
}

// askSocket puts a question to the socket under conn. Without one the answer is no.
func askSocket(conn net.Conn, question func(fd int) bool) (yes bool) {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return askSocket(wrapper.NetConn(), question)
	}
	if plain, ok := conn.(syscall.Conn); ok {
		if raw, err := plain.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { yes = question(int(fd)) })
		}
	}
	return yes
}

func hasInput(fd int) bool {
	n, _, _ := syscall.Recvfrom(fd, make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return n > 0
}
