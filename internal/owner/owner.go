// Package owner tells whether a client runs as this process's own
// operating-system user. Any other could borrow what the server grants to ours.
package owner

import (
	"errors"
	"fmt"
	"net"
	"os"
)

// ErrUnknowable means that this system never says who holds a TCP socket.
var ErrUnknowable = errors.New("this system cannot tell a TCP client's user")

// Check returns nil if the other end of an accepted connection is our own user's.
func Check(client net.Conn) error {
	uid, err := userOf(client)
	if err == nil && uid != os.Geteuid() {
		return fmt.Errorf("the client has user id %d", uid)
	}
	return err
}

func userOf(client net.Conn) (uid int, err error) {
	socket, isUnix := client.(*net.UnixConn)
	if !isUnix {
		return tcpUser(client.RemoteAddr().(*net.TCPAddr), client.LocalAddr().(*net.TCPAddr))
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { uid, err = unixUser(int(fd)) })
	return uid, errors.Join(closed, err)
}

// KnownOverTCP looks up a connection of our own. It works on Linux.
func KnownOverTCP() bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return false
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return false
	}
	defer conn.Close()
	uid, err := tcpUser(conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr))
	return err == nil && uid == os.Geteuid()
}
