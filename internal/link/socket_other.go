//go:build !linux

package link

import (
	"io"
	"net"
)

func newSocket(conn net.Conn) io.ReadWriter { return conn }
