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

	"pgsluice/internal/libpq"
	"pgsluice/internal/owner"
)

// plainClients take their settings from their arguments and variables, which we can read.
var plainClients = []string{"psql", "pg_restore", "pg_dump", "pg_dumpall", "pgbench"}

var tlsArgument = regexp.MustCompile(`\b(sslmode|sslrootcert|sslcrl|sslcrldir|service)\s*=\s*'?([^\s&']+)`)

var errUnseenTLS = errors.New("on this Unix socket the program's own TLS settings would be ignored; " +
	"set PGSSLMODE=verify-full, or pass --socket if the environment's settings are enough")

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
	arguments, env := r.peer(socket)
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
	if !r.Socket && !isLocal(to) && to.SSLMode() != "verify-full" && !slices.Contains(plainClients, filepath.Base(arguments[0])) {
		return errUnseenTLS
	}
	return nil
}
