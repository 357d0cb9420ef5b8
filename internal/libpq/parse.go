package libpq

import (
	"errors"
	"maps"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// URL is a libpq URL, which net/url would refuse or respell.
type URL struct {
	Login, Path string   // scheme://user:password@ and /database, as written
	Mode        []string // the parameters that give the sslmode, as written
	Others      []string // the parameters that do not concern the route, as written
	Settings    Settings // hosts, ports and all parameters
}

// A scheme may name a driver, as in postgresql+psycopg.
var urlParts = regexp.MustCompile(`(?s)^((?:postgres|postgresql|postgis)(?:\+\w+)?://(?:[^/]*@)?)([^/?]*)([^?]*)\??(.*)$`)

var errMalformed = errors.New("it is malformed; write it like postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")

// ParseURL returns nil for what is not a PostgreSQL URL.
func ParseURL(text string) (*URL, error) {
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil {
		return nil, nil
	}
	u := &URL{Login: parts[1], Path: parts[3], Settings: Settings{}}
	var hosts, ports []string
	for address := range strings.SplitSeq(parts[2], ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), ""
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	// An @ after a slash is most likely a password with a slash in it.
	if u.add(Settings{"host": strings.Join(hosts, ","), "port": strings.Join(ports, ",")}) != nil || strings.Contains(u.Path, "@") {
		return nil, errMalformed
	}
	for parameter := range strings.FieldsFuncSeq(parts[4], func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(parameter, "=")
		name, nameErr := url.PathUnescape(name)
		value, valueErr := url.PathUnescape(value)
		if nameErr != nil || valueErr != nil {
			return nil, errMalformed
		}
		u.Settings.set(name, value)
		if name == "ssl" || name == "sslmode" || name == "requiressl" {
			u.Mode = append(u.Mode, parameter)
		} else if RouteVariables[name] == "" {
			u.Others = append(u.Others, parameter)
		}
	}
	return u, nil
}

// add decodes parts of the URL. An empty one overrides nothing.
func (u *URL) add(encoded Settings) (err error) {
	maps.DeleteFunc(encoded, func(_, value string) bool { return value == "" })
	for keyword, value := range encoded {
		if u.Settings[keyword], err = url.PathUnescape(value); err != nil {
			return errMalformed
		}
	}
	return nil
}

func (s Settings) set(keyword, value string) {
	switch {
	case keyword == "ssl" && value == "true", keyword == "requiressl" && value == "1":
		// Drivers read a bare ssl=true as "at least require", so it lowers no sslmode.
		if !s.DemandsTLS() {
			s["sslmode"] = "require"
		}
	case keyword == "ssl" && Strength(value) >= 0:
		s["sslmode"] = value
	case keyword == "ssl" && value == "false":
	default:
		s[keyword] = value
	}
}

var (
	pair    = regexp.MustCompile(`(?s)^\s*(\w+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|((?:\\.|[^\\'\s])(?:\\.|[^\\\s])*)|$)`)
	escaped = regexp.MustCompile(`(?s)\\(.)`)
)

// parseDSN takes what psql takes for a database: a URL, keyword=value pairs or a name.
func parseDSN(dsn string) (Settings, error) {
	u, err := ParseURL(dsn)
	switch {
	case err != nil:
		return nil, err
	case u != nil:
		_, login, _ := strings.Cut(strings.TrimSuffix(u.Login, "@"), "://")
		user, password, _ := strings.Cut(login, ":")
		parameters := maps.Clone(u.Settings)
		err = u.add(Settings{"user": user, "password": password, "dbname": strings.TrimPrefix(u.Path, "/")})
		return u.Settings.With(parameters), err
	case strings.Contains(dsn, "://") && !pair.MatchString(dsn):
		return nil, errMalformed
	case dsn != "" && !strings.Contains(dsn, "="):
		return Settings{"dbname": dsn}, nil
	}
	s := Settings{}
	for strings.TrimSpace(dsn) != "" {
		match := pair.FindStringSubmatch(dsn)
		if match == nil {
			return nil, errMalformed
		}
		s.set(match[1], escaped.ReplaceAllString(match[2]+match[3], "$1"))
		dsn = dsn[len(match[0]):]
	}
	return s, nil
}
