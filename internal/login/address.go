package login

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	defaultPort  = "5432"
	socketPrefix = ".s.PGSQL."
)

// Address is where the server listens, as net.Dial takes it.
type Address struct {
	Network, Target string
}

// ParseAddress accepts HOST:PORT, HOST, PORT, /DIR, /DIR:PORT and /DIR/.s.PGSQL.PORT.
func ParseAddress(s string) (Address, error) {
	if strings.HasPrefix(s, "/") {
		return parseSocket(s)
	}
	// Such a value may hold a password, so it is not repeated.
	if strings.ContainsAny(s, "/=@ ") {
		return Address{}, errors.New("want HOST:PORT or the absolute path of a socket directory, not a URL or connection string; clients bring their own user and database")
	}
	if s == "" {
		return Address{}, errors.New("want the server's HOST:PORT or socket directory")
	}
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host, port = strings.Trim(s, "[]"), defaultPort
		if isNumber(s) {
			host, port = "", s
		} else if _, notIP := netip.ParseAddr(host); notIP != nil && strings.Contains(host, ":") {
			return Address{}, err
		}
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return Address{"tcp", net.JoinHostPort(host, port)}, checkPort(port)
}

func parseSocket(s string) (Address, error) {
	if strings.HasPrefix(filepath.Base(s), socketPrefix) {
		return Address{"unix", s}, nil
	}
	dir, port := s, defaultPort
	if i := strings.LastIndexByte(s, ':'); i >= 0 && isNumber(s[i+1:]) {
		dir, port = s[:i], s[i+1:]
	}
	return Address{"unix", filepath.Join(dir, socketPrefix+port)}, checkPort(port)
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func checkPort(port string) error {
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	return nil
}
