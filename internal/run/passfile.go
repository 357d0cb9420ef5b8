package run

import (
	"bytes"
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgpassfile"

	"pgsluice/internal/libpq"
)

var escapePassField = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

var localhostEntry = regexp.MustCompile(`(?m)^localhost:`)

// aliasPasswords returns the password file with the server's entries repeated
// for the proxy's address, which is what the command will look up. It returns
// nil if the file serves as it is, or if libpq would ignore it.
func aliasPasswords(path string, of libpq.Settings, at endpoint) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 != 0 {
		return nil
	}
	original, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	file, err := pgpassfile.ParsePassfile(bytes.NewReader(original))
	if err != nil {
		return nil
	}
	hosts := []string{"*", cmp.Or(of["host"], of["hostaddr"], "localhost")}
	if slices.Contains(libpq.SocketDirs, of["host"]) {
		hosts = append(hosts, "localhost")
	}
	entries := slices.DeleteFunc(file.Entries, func(e *pgpassfile.Entry) bool {
		return !slices.Contains(hosts, e.Hostname) || e.Port != "*" && e.Port != of.Port()
	})
	rest := string(original)
	if at.isSocket() && !isLocal(of) {
		// pgx and others look up any socket as localhost, and would send that password
		// to the remote server. libpq, which does not, alone reads past the backslash.
		rest = localhostEntry.ReplaceAllLiteralString(rest, `\localhost:`)
	}
	if rest == string(original) && !slices.ContainsFunc(entries, func(e *pgpassfile.Entry) bool { return e.Hostname != "*" || e.Port != "*" }) {
		return nil
	}
	lines := func(host string) (text string) {
		for _, e := range entries {
			fields := []string{host, at.port, e.Database, e.Username, e.Password}
			for i, field := range fields {
				fields[i] = escapePassField.Replace(field)
			}
			text += strings.Join(fields, ":") + "\n"
		}
		return text
	}
	aliased := lines(at.host) + rest + "\n"
	if isLocal(of) && !of.OnSocket() { // There localhost is the server's own host.
		aliased += lines("localhost")
	}
	return []byte(aliased)
}
