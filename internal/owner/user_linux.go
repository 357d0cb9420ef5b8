package owner

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

var errElsewhere = errors.New("the client is not a process of this machine")

func unixUser(fd int) (int, error) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

// The messages of sock_diag(7).
type (
	socketID struct {
		FromPort, ToPort [2]byte
		From, To         [16]byte
		Interface        uint32
		Cookie           uint64
	}
	diagRequest struct {
		Header           unix.NlMsghdr
		Family, Protocol uint8
		_                [6]byte
		ID               socketID
	}
	diagReply struct {
		Header     unix.NlMsghdr
		_, State   uint8
		_          [2]byte
		_          socketID
		_          [3]uint32
		UID, Inode uint32
	}
)

// tcpUser asks the kernel for the one socket. Reading /proc/net/tcp would cost
// each login milliseconds, and more with every socket on the machine.
func tcpUser(from, to *net.TCPAddr) (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EPROTONOSUPPORT) {
		return 0, ErrUnknowable
	} else if err != nil {
		return 0, fmt.Errorf("cannot look up the client's user: %w", err)
	}
	defer unix.Close(fd)

	packet := make([]byte, 1024)
	size, err := binary.Encode(packet, binary.NativeEndian, requestFor(from, to))
	if err == nil {
		_, err = unix.Write(fd, packet[:size])
	}
	if err == nil {
		size, err = unix.Read(fd, packet) // The kernel has answered by the time that Write returns.
	}
	if err != nil {
		return 0, fmt.Errorf("cannot look up the client's user: %w", err)
	}
	var reply diagReply
	_, err = binary.Decode(packet[:size], binary.NativeEndian, &reply)
	// A listener on the same port can match, and a socket that its process has closed is listed as root's.
	if err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY || reply.State != unix.BPF_TCP_ESTABLISHED || reply.Inode == 0 {
		return 0, errElsewhere
	}
	return int(reply.UID), nil
}

func requestFor(from, to *net.TCPAddr) diagRequest {
	r := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP}
	r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	r.ID.Cookie = ^uint64(0) // any
	fromIP, toIP := from.IP, to.IP
	if fromIP.To4() != nil { // This also finds an IPv6 socket that reaches an IPv4 address, as Java's do.
		r.Family, fromIP, toIP = unix.AF_INET, fromIP.To4(), toIP.To4()
	}
	copy(r.ID.From[:], fromIP)
	copy(r.ID.To[:], toIP)
	binary.BigEndian.PutUint16(r.ID.FromPort[:], uint16(from.Port))
	binary.BigEndian.PutUint16(r.ID.ToPort[:], uint16(to.Port))
	return r
}
