package libpq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// forPgx are the keywords of a route that pgx reads as libpq does.
	forPgx = []string{"host", "port", "passfile", "sslmode", "sslnegotiation", "sslsni", "sslrootcert", "sslcert", "sslkey", "sslcertmode", "channel_binding"}
	// tuning changes neither the server that may be reached nor the protection.
	tuning = []string{
		"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "load_balance_hosts",
		"fallback_application_name", "client_encoding", "krbsrvname", "gsslib", "gssdelegation",
	}
	tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
)

var hidingVariables sync.Mutex

// Config returns the connection that psql would make for dsn. Meanwhile it removes the
// variables from this process's environment, or pgx would read them again in its own way.
func Config(dsn string) (*pgx.ConnConfig, error) {
	hidingVariables.Lock()
	defer hidingVariables.Unlock()
	env := ParseEnvironment(os.Environ())
	given, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	service, err := env.Service(env.Settings().With(given)["service"])
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(slices.Collect(maps.Values(RouteVariables)), slices.Collect(maps.Values(loginVariables))) {
		if value, set := env[name]; set {
			_ = os.Unsetenv(name)
			defer func() { _ = os.Setenv(name, value) }()
		}
	}
	s := env.Settings().With(service).With(given)
	if err := s.Check(); err != nil {
		return nil, err
	}
	return s.config()
}

func (s Settings) config() (*pgx.ConnConfig, error) {
	minTLS, minKnown := tlsVersions[strings.ToLower(s["ssl_min_protocol_version"])]
	maxTLS, maxKnown := tlsVersions[strings.ToLower(s["ssl_max_protocol_version"])]
	if !minKnown || !maxKnown {
		return nil, errors.New("ssl_min_protocol_version and ssl_max_protocol_version take a version such as TLSv1.3")
	}
	config, err := s.parsedByPgx()
	if err != nil {
		return nil, err
	}
	for _, attempt := range append(config.Fallbacks, &pgconn.FallbackConfig{TLSConfig: config.TLSConfig}) {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = minTLS, maxTLS
		}
	}
	if address := s["hostaddr"]; address != "" {
		if _, err := netip.ParseAddr(address); err != nil || s.SeveralHosts() {
			return nil, CannotHonour("a hostaddr other than one numeric address")
		}
		config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
	}
	// pgx would send the first host's password to all of them.
	for _, other := range config.Fallbacks {
		alone, err := s.With(Settings{"host": other.Host, "port": strconv.Itoa(int(other.Port))}).parsedByPgx()
		if err != nil || alone.Password != config.Password {
			return nil, cmp.Or(err, errors.New("the password file has different passwords for the hosts; name one host"))
		}
	}
	return config, nil
}

func (s Settings) parsedByPgx() (*pgx.ConnConfig, error) {
	resolved := Settings{"host": s.Host(), "passfile": s.Passfile(), "sslmode": s.SSLMode(), "sslrootcert": s.RootCert()}
	resolved["sslcert"], resolved["sslkey"] = s.ClientCert()
	if s["host"] != "" && s["host"][0] != '/' { // Beside a hostaddr, it names the certificate and the password.
		resolved["host"] = s["host"]
	}
	var pairs []string
	for keyword, value := range s.With(resolved) {
		switch {
		case keyword == homeKey, keyword == "service", slices.Contains(tuning, keyword):
		case keyword == "sslcert", keyword == "sslkey", value != "" && (loginVariables[keyword] != "" || slices.Contains(forPgx, keyword)):
			pairs = append(pairs, keyword+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)+"'")
		case value != "" && RouteVariables[keyword] == "":
			return nil, CannotHonour("the parameter " + strconv.Quote(keyword))
		}
	}
	config, err := pgx.ParseConfig(strings.Join(pairs, " "))
	if malformed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		malformed.ConnString = "" // pgx quotes it, and cannot always find the password in it.
		return nil, errors.New(strings.TrimPrefix(err.Error(), "cannot parse ``: "))
	}
	return config, err
}
