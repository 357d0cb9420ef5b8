package owner

import (
	"errors"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(t *testing.T, listener net.Listener) net.Conn {
	t.Helper()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestOwnClientIsKnownOnlyWhileItHoldsItsSocket(t *testing.T) {
	for network, address := range map[string]string{"tcp4": "127.0.0.1:0", "tcp6": "[::1]:0", "unix": filepath.Join(t.TempDir(), "s")} {
		listener := listen(t, network, address)
		client, err := net.Dial(network, listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		accepted := accept(t, listener)
		if err := Check(accepted); err != nil {
			t.Errorf("%s: %v", network, err)
		}
		_ = client.Close()
		if err := Check(accepted); network != "unix" && !errors.Is(err, errElsewhere) {
			t.Errorf("%s, closed: %v", network, err)
		}
	}
}

func TestIPv6SocketThatReachesIPv4IsKnown(t *testing.T) {
	listener := listen(t, "tcp4", "127.0.0.1:0")
	to := listener.Addr().(*net.TCPAddr)
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, &unix.SockaddrInet6{Port: to.Port, Addr: [16]byte(to.IP.To16())}); err != nil {
		t.Fatal(err)
	}
	if err := Check(accept(t, listener)); err != nil {
		t.Error(err)
	}
}

func TestOwnListenerIsNotTakenForTheClient(t *testing.T) {
	own := listen(t, "tcp4", "127.0.0.1:0").Addr().(*net.TCPAddr)
	if uid, err := tcpUser(own, &net.TCPAddr{IP: own.IP, Port: 1}); !errors.Is(err, errElsewhere) {
		t.Errorf("user %d, %v", uid, err)
	}
}

func TestUsersAreKnownOverTCP(t *testing.T) {
	if !KnownOverTCP() {
		t.Error("a connection of our own is not taken for ours")
	}
}
