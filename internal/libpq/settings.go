// Package libpq reads connection settings as libpq does. What cannot be
// honoured is refused, and never ignored. No error repeats a value: in a
// malformed string, any may be the password.
package libpq

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// Settings are connection parameters, by keyword. Empty means unset.
type Settings map[string]string

// RouteVariables names the variable of each keyword that says where a connection goes and how it is protected.
var RouteVariables = map[string]string{
	"host": "PGHOST", "hostaddr": "PGHOSTADDR", "port": "PGPORT", "passfile": "PGPASSFILE",
	"sslmode": "PGSSLMODE", "requiressl": "PGREQUIRESSL", "sslnegotiation": "PGSSLNEGOTIATION", "sslsni": "PGSSLSNI",
	"sslrootcert": "PGSSLROOTCERT", "sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR", "sslcompression": "PGSSLCOMPRESSION",
	"sslcert": "PGSSLCERT", "sslkey": "PGSSLKEY", "sslcertmode": "PGSSLCERTMODE",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	"channel_binding": "PGCHANNELBINDING", "gssencmode": "PGGSSENCMODE", "requirepeer": "PGREQUIREPEER",
}

// loginVariables has the rest. PGSSLPASSWORD is pgx's own.
var loginVariables = map[string]string{
	"dbname": "PGDATABASE", "user": "PGUSER", "password": "PGPASSWORD", "sslpassword": "PGSSLPASSWORD",
	"service": "PGSERVICE", "options": "PGOPTIONS", "application_name": "PGAPPNAME", "connect_timeout": "PGCONNECT_TIMEOUT",
	"require_auth": "PGREQUIREAUTH", "target_session_attrs": "PGTARGETSESSIONATTRS",
	"min_protocol_version": "PGMINPROTOCOLVERSION", "max_protocol_version": "PGMAXPROTOCOLVERSION",
}

// Environment is a process's variables.
type Environment map[string]string

// ParseEnvironment takes NAME=value words, as from os.Environ.
func ParseEnvironment(words []string) Environment {
	env := Environment{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		env[name] = value
	}
	return env
}

// Settings returns those of the variables, without the service's.
func (e Environment) Settings() Settings {
	s := Settings{}
	for _, variables := range []map[string]string{RouteVariables, loginVariables} {
		for keyword, name := range variables {
			s[keyword] = e[name]
		}
	}
	s[homeKey] = e.home()
	return s
}

func (e Environment) home() string {
	if e["HOME"] == "" {
		if account, err := user.Current(); err == nil {
			return account.HomeDir
		}
	}
	return e["HOME"]
}

// homeKey is no keyword of libpq's: it holds the directory of the default files.
const homeKey = "\x00"

// With returns a copy in which the overrides win.
func (s Settings) With(overrides Settings) Settings {
	merged := maps.Clone(s)
	maps.Copy(merged, overrides)
	return merged
}

// Port has libpq's default, as do the methods below.
func (s Settings) Port() string { return cmp.Or(s["port"], "5432") }

// SocketDirs are where builds of libpq look without a host.
var SocketDirs = []string{"/var/run/postgresql", "/tmp"}

// Host is what is dialled: a name, an address or a socket's directory.
func (s Settings) Host() string {
	if host := cmp.Or(s["hostaddr"], s["host"]); host != "" {
		return host
	}
	for _, dir := range SocketDirs {
		if exists(filepath.Join(dir, ".s.PGSQL."+s.Port())) {
			return dir
		}
	}
	return SocketDirs[slices.IndexFunc(SocketDirs, func(dir string) bool { return exists(dir) || dir == "/tmp" })]
}

// OnSocket reports a connection on which libpq ignores every TLS setting.
func (s Settings) OnSocket() bool { return strings.HasPrefix(s.Host(), "/") }

// SeveralHosts reports a list of servers to try.
func (s Settings) SeveralHosts() bool {
	return strings.Contains(s["host"]+s["hostaddr"]+s["port"], ",")
}

// Passfile is the path of the password file.
func (s Settings) Passfile() string {
	return cmp.Or(s["passfile"], filepath.Join(s[homeKey], ".pgpass"))
}

// sslModes is ordered from the weakest.
var sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}

// Strength orders the values of sslmode. It is negative for any other text.
func Strength(sslmode string) int { return slices.Index(sslModes, sslmode) }

// SSLMode takes the settings that imply one into account.
func (s Settings) SSLMode() string {
	switch {
	case s["sslmode"] != "":
		return s["sslmode"]
	case s["sslrootcert"] == "system":
		return "verify-full"
	case strings.HasPrefix(s["requiressl"], "1"):
		return "require"
	}
	return "prefer"
}

// DemandsTLS reports an sslmode that rules plaintext out.
func (s Settings) DemandsTLS() bool { return Strength(s.SSLMode()) >= Strength("require") }

// RootCert is the file of authorities, "system" or empty.
func (s Settings) RootCert() string { return s.file("sslrootcert", "root.crt") }

// ClientCert returns the files of the certificate to show, if there is one.
func (s Settings) ClientCert() (cert, key string) {
	if cert = s.file("sslcert", "postgresql.crt"); !exists(cert) || s["sslcertmode"] == "disable" {
		return "", ""
	}
	return cert, cmp.Or(s["sslkey"], filepath.Join(s[homeKey], ".postgresql", "postgresql.key"))
}

// file is the one that a setting names, or else libpq's default if that exists.
func (s Settings) file(keyword, usual string) string {
	if path := filepath.Join(s[homeKey], ".postgresql", usual); s[keyword] == "" && exists(path) {
		return path
	}
	return s[keyword]
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Check refuses what no connection of ours can honour.
func (s Settings) Check() error {
	hosts := strings.Split(s.Host(), ",")
	sockets := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return host != "" && host[0] != '/' })
	switch {
	case Strength(s.SSLMode()) < 0:
		return errors.New("sslmode must be one of " + strings.Join(sslModes, ", "))
	case !slices.Contains([]string{"", "disable", "prefer"}, s["gssencmode"]):
		return CannotHonour("gssencmode=require")
	case len(sockets) > 0 && s["requirepeer"] != "":
		return CannotHonour("requirepeer")
	case len(sockets) == len(hosts), s.SSLMode() == "disable":
		return nil
	case s.RootCert() != "" && (s.file("sslcrl", "root.crl") != "" || s["sslcrldir"] != ""):
		return CannotHonour("a revocation list (sslcrl, sslcrldir or ~/.postgresql/root.crl)")
	case s.RootCert() == "" && s.SSLMode() == "verify-ca":
		return errors.New("sslmode=verify-ca needs sslrootcert")
	case s["sslnegotiation"] == "direct" && !s.DemandsTLS():
		return errors.New("sslnegotiation=direct needs sslmode=require or stronger")
	}
	return nil
}

// CannotHonour is the refusal of a setting.
func CannotHonour(setting string) error {
	return fmt.Errorf("pgsluice cannot honour %s, and will not connect without; remove that setting", setting)
}
