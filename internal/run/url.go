package run

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"pgsluice/internal/libpq"
)

// redirectURL adds as few parameters as it can, since some drivers refuse those that they do not know.
func (r *redirection) redirectURL(inherited libpq.Settings) error {
	u, err := libpq.ParseURL(r.env["DATABASE_URL"])
	if u == nil {
		return err
	}
	for name := range u.Settings {
		if name == "service" {
			return errors.New("it names a service; set PGSERVICE instead")
		} else if libpq.RouteVariables[name] == "" && strings.HasPrefix(strings.ToLower(name), "ssl") {
			return libpq.CannotHonour(fmt.Sprintf("its parameter %q", name))
		}
	}
	wanted := inherited.With(u.Settings).With(r.upstream)
	// What the command's driver goes by. The sslmode stays unless the proxy takes over a check of the
	// certificate: some drivers read require as verify-full, and a script may ask for more in its variables.
	seen := inherited.With(libpq.Settings{"port": wanted.Port(), "sslmode": wanted.SSLMode(), "require_auth": wanted["require_auth"]})
	options := slices.Concat(u.Others, u.Mode)
	if wanted.SSLMode() == "verify-full" || u.Settings.DemandsTLS() && needsSocket(wanted) {
		seen["sslmode"], options = "disable", append(u.Others, "sslmode=disable")
		// libpq refuses these two beside sslmode=disable.
		if inherited["sslrootcert"] == "system" {
			options = append(options, "sslrootcert=")
		}
		if inherited["sslnegotiation"] == "direct" {
			options = append(options, "sslnegotiation=postgres")
		}
	}
	at, err := r.open(wanted, seen, false)
	if err != nil {
		return err
	}
	authority := net.JoinHostPort(at.host, at.port)
	if at.isSocket() {
		authority, options = "", append(options, "host="+escape(at.host), "port="+at.port)
	}
	if inherited["hostaddr"] != "" { // It leads to the other proxy.
		options = append(options, "hostaddr=")
	}
	if passfile := u.Settings["passfile"]; passfile == "" {
		err = r.aliasInheritedPassfile(wanted, at)
	} else {
		if aliased := aliasPasswords(passfile, wanted, at); aliased != nil {
			passfile, err = r.write("url.pgpass", aliased)
		}
		options = append(options, "passfile="+escape(passfile))
	}
	r.env["DATABASE_URL"] = strings.TrimSuffix(u.Login+authority+u.Path+"?"+strings.Join(options, "&"), "?")
	return err
}

func escape(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
