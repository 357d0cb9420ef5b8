package run

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"pgsluice/internal/libpq"
	"pgsluice/internal/login"
)

// privateService names the copy of PGSERVICE that leads to the proxy. A service
// overrides the variables, so changing those would not redirect anything.
const privateService = "pgsluice-run"

// redirection edits an environment so that it leads through proxies. The PG*
// variables get one and DATABASE_URL another, so that each still leads to its
// own server, with its own protection.
type redirection struct {
	env     libpq.Environment
	service libpq.Settings // nil without PGSERVICE

	upstream libpq.Settings // --upstream, or nil
	tcp      bool           // a loopback port can be kept private
	start    func(route) (endpoint, error)

	dir string // for sockets and files; made on first use
}

func (r *redirection) apply() (err error) {
	if r.service, err = r.env.Service(r.env["PGSERVICE"]); err != nil {
		return fmt.Errorf("PGSERVICE: %w", err)
	}
	inherited := r.env.Settings().With(r.service)
	if err := r.redirectVariables(inherited); err != nil {
		return fmt.Errorf("the PG* variables: %w", err)
	}
	if err := r.redirectURL(inherited); err != nil {
		return fmt.Errorf("DATABASE_URL: %w", err)
	}
	return r.saveService()
}

// redirectVariables leaves the TLS variables alone, because they also govern the command's connections to other hosts.
func (r *redirection) redirectVariables(inherited libpq.Settings) error {
	wanted := inherited.With(r.upstream)
	at, err := r.open(wanted, inherited, true)
	if err != nil {
		return err
	}
	delete(r.env, "PGHOSTADDR")
	delete(r.service, "hostaddr")
	if wanted["hostaddr"] != "" { // It outranks any host that the command names.
		r.set("hostaddr", at.host)
	}
	r.set("host", at.host)
	r.set("port", at.port)
	return r.aliasInheritedPassfile(wanted, at)
}

// set changes a setting where the command will look first.
func (r *redirection) set(keyword, value string) {
	if r.service != nil {
		r.service[keyword] = value
	} else {
		r.env[libpq.RouteVariables[keyword]] = value
	}
}

func (r *redirection) aliasInheritedPassfile(of libpq.Settings, at endpoint) error {
	aliased := aliasPasswords(r.env.Settings().With(r.service).Passfile(), of, at)
	if aliased == nil {
		return nil
	}
	path, err := r.write("pgpass", aliased)
	r.set("passfile", path)
	return err
}

func (r *redirection) saveService() error {
	if r.service == nil {
		return nil
	}
	others, err := os.ReadFile(r.env.ServiceFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	section := "[" + privateService + "]\n"
	for _, keyword := range slices.Sorted(maps.Keys(r.service)) {
		section += keyword + "=" + r.service[keyword] + "\n"
	}
	path, err := r.write("pg_service.conf", append([]byte(section), others...))
	maps.Copy(r.env, libpq.Environment{"PGSERVICE": privateService, "PGSERVICEFILE": path})
	return err
}

func (r *redirection) write(name string, content []byte) (string, error) {
	if err := r.makeDir(); err != nil {
		return "", err
	}
	path := filepath.Join(r.dir, name)
	return path, os.WriteFile(path, content, 0o600)
}

func (r *redirection) makeDir() error {
	if r.dir != "" {
		return nil
	}
	parent, err := filepath.Abs(os.TempDir())
	if err == nil {
		r.dir, err = os.MkdirTemp(parent, "pgsluice-")
	}
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	return nil
}

func (r *redirection) removeFiles() { _ = os.RemoveAll(r.dir) }

// upstreamSettings turns --upstream into the settings that it overrides.
func upstreamSettings(upstream string) (libpq.Settings, error) {
	if upstream == "" {
		return nil, nil
	}
	address, err := login.ParseAddress(upstream)
	if err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	at := endpointOf(address.Target)
	return libpq.Settings{"host": at.host, "hostaddr": "", "port": at.port}, nil
}
