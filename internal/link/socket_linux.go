package link

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket reads and writes as net.Conn does, without announcing each call to the
// scheduler. The socket never blocks, so there is no need; and on a proxy that
// idles between messages each announcement wakes the runtime's monitor thread.
// recvfrom and sendto skip the file layer that read and write go through.
type socket struct {
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is the read or the write in progress. One goroutine at a time does each.
type transfer struct {
	trap    uintptr
	buffer  []byte
	done    int
	errno   syscall.Errno
	attempt func(fd uintptr) bool // try, bound once since a method value allocates
}

func newSocket(conn net.Conn) io.ReadWriter {
	var raw syscall.RawConn
	switch plain := conn.(type) { // a wrapper's own Read must not be bypassed
	case *net.TCPConn:
		raw, _ = plain.SyscallConn()
	case *net.UnixConn:
		raw, _ = plain.SyscallConn()
	}
	if raw == nil {
		return conn
	}
	s := &socket{raw: raw, reading: transfer{trap: unix.SYS_RECVFROM}, writing: transfer{trap: unix.SYS_SENDTO}}
	s.reading.attempt, s.writing.attempt = s.reading.try, s.writing.try
	return s
}

// try reports false if the socket is not ready.
func (t *transfer) try(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall6(t.trap, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)), 0, 0, 0)
		if errno != syscall.EINTR {
			t.done, t.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

func (t *transfer) result(call string, err error) (int, error) {
	t.buffer = nil
	if err == nil && t.errno != 0 {
		err = os.NewSyscallError(call, t.errno)
	}
	if err != nil {
		return 0, err
	}
	return t.done, nil
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.reading.buffer = p
	n, err := s.reading.result("read", s.raw.Read(s.reading.attempt))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		s.writing.buffer = p[written:]
		var n int
		n, err = s.writing.result("write", s.raw.Write(s.writing.attempt))
		written += n
	}
	return written, err
}

// peerClosed is true even while what the peer sent is unread.
func peerClosed(fd int) bool {
	poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	n, err := unix.Poll(poll, 0)
	return err == nil && n > 0
}
