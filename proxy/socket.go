package proxy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"pgsluice/internal/login"
)

const maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1

func isSocket(address string) bool { return strings.HasPrefix(address, "/") }

// listenSocket binds DIR or DIR:PORT under the name that clients look for. As
// with the server's own socket, the directory's permissions say who may try to log in.
func listenSocket(ctx context.Context, address string) (net.Listener, error) {
	if name := filepath.Base(address); !strings.Contains(name, ":") && !strings.HasPrefix(name, ".s.PGSQL.") {
		_, port, _ := net.SplitHostPort(DefaultListen)
		address += ":" + port
	}
	socket, err := login.ParseAddress(address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	path := socket.Target
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("--listen: %s is longer than the %d bytes that a socket's path may have; choose another directory", path, maxSocketPath)
	}
	removeIfStale(ctx, path)
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("--listen: %w; choose another directory, or another port as DIR:PORT", err)
	case err != nil:
		return nil, fmt.Errorf("--listen: %w; the directory must exist and be writable", err)
	}
	if err := os.Chmod(path, 0o777); err != nil {
		return nil, errors.Join(fmt.Errorf("--listen: %w", err), listener.Close())
	}
	return listener, nil
}

// removeIfStale clears away the socket of a proxy that was killed.
func removeIfStale(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// clientName is a client's address, spelt as in the server's log.
func clientName(conn net.Conn) string {
	if conn.LocalAddr().Network() == "unix" {
		return "[local]"
	}
	return conn.RemoteAddr().String()
}
