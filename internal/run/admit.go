package run

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"pgsluice/internal/libpq"
	"pgsluice/internal/owner"
)

// plainClients take their settings from their arguments and variables, which we can read.
var plainClients = []string{"psql", "pg_restore", "pg_dump", "pg_dumpall", "pgbench"}

var tlsArgument = regexp.MustCompile(`\b(sslmode|sslrootcert|sslcrl|sslcrldir|service)\s*=\s*'?([^\s&']+)`)

const unseenTLS = "on this Unix socket the TLS settings of %s would be ignored; " +
	`set PGSSLMODE=verify-full, or use "pgsluice run --socket" if the environment's settings are enough`

// admit keeps out other users, even if they know a password, and clients that would get less TLS than they ask for.
func (r *runner) admit(client net.Conn, to libpq.Settings) error {
	socket, isSocket := client.(*net.UnixConn)
	if !isSocket {
		if err := owner.Check(client); err != nil {
			return fmt.Errorf(`this port is private to the user who started "pgsluice run", and %w`, err)
		}
		return nil
	}
	if to.OnSocket() { // The directory is ours alone, and TLS would be ignored anyway.
		return nil
	}
	pid, arguments, env := r.peer(socket)
	asked, inherited := libpq.ParseEnvironment(env).Settings(), libpq.ParseEnvironment(os.Environ()).Settings()
	maps.DeleteFunc(asked, func(keyword, value string) bool { return value == inherited[keyword] })
	for _, match := range tlsArgument.FindAllStringSubmatch(strings.Join(arguments, " "), -1) {
		asked[match[1]], _ = url.PathUnescape(match[2])
	}
	if mode := asked.SSLMode(); asked.DemandsTLS() && libpq.Strength(mode) > libpq.Strength(to.SSLMode()) {
		return fmt.Errorf(`the client asks for sslmode=%s, and the proxy has %s; set PGSSLMODE=%[1]s for "pgsluice run"`, mode, to.SSLMode())
	}
	if ca := asked["sslrootcert"]; ca != "" && ca != to.RootCert() || asked["sslcrl"]+asked["sslcrldir"] != "" {
		return errors.New(`the client checks certificates with files that the proxy does not have; set its PGSSL* variables for "pgsluice run"`)
	}
	if service := asked["service"]; service != "" && service != privateService {
		return errors.New(`the client's service names no host, and its TLS settings would be ignored; set PGSERVICE for "pgsluice run"`)
	}
	switch program := filepath.Base(arguments[0]); {
	case r.Socket || isLocal(to) || to.SSLMode() == "verify-full":
	case !slices.Contains(plainClients, program):
		return fmt.Errorf(unseenTLS, "the program")
	case program == "psql" && r.reconnects(pid, socket):
		return fmt.Errorf(unseenTLS, `\connect`)
	}
	return nil
}

// reconnects knows \connect by its keeping the old connection until the new one works.
// After a prompt for a password, or a lost connection, psql has closed the old one.
func (r *runner) reconnects(pid int32, socket *net.UnixConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.psqls, func(_ int32, earlier *net.UnixConn) bool { return !isOpen(earlier) })
	if r.psqls[pid] != nil || hasOwnTCPSocket(pid) {
		return true
	}
	r.psqls[pid] = socket
	return false
}

// isOpen asks the kernel, since the proxy may not have read the hang-up yet.
func isOpen(socket *net.UnixConn) (open bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(state, 0)
			open = state[0].Revents&unix.POLLHUP == 0
		})
	}
	return open
}

// closeOnExec is a flag that no inherited descriptor has.
var closeOnExec = regexp.MustCompile(`flags:\s+02\d{6}\n`)

// hasOwnTCPSocket finds an old connection that went around this socket.
func hasOwnTCPSocket(pid int32) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	sockets := tcpSockets()
	return slices.ContainsFunc(descriptors, func(path string) bool {
		target, _ := os.Readlink(path)
		info, _ := os.ReadFile(strings.Replace(path, "/fd/", "/fdinfo/", 1))
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		return isSocket && closeOnExec.Match(info) && regexp.MustCompile(` `+inode+` \d+ [0-9a-f]{8}`).MatchString(sockets)
	})
}
