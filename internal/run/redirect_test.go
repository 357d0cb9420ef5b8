package run

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/libpq"
)

// server is what a proxy is told of its upstream.
type server struct{ address, sslmode, ca string }

// redirected applies a redirection to NAME=value words, with proxies that only note their server.
func redirected(t *testing.T, home, words string) (libpq.Environment, []server, error) {
	t.Helper()
	var servers []server
	r := redirection{env: libpq.ParseEnvironment(strings.Fields(words + " HOME=" + home)), tcp: true, start: func(way route) (endpoint, error) {
		servers = append(servers, server{endpoint{way.to.Host(), way.to.Port()}.String(), way.to.SSLMode(), way.to.RootCert()})
		if way.listen.isSocket() {
			return endpoint{"/private", way.listen.port}, nil
		} else if !isLocal(way.to) {
			way.listen.host = "127.0.0.2"
		}
		return endpoint{way.listen.host, strconv.Itoa(len(servers))}, nil
	}}
	t.Cleanup(r.removeFiles)
	err := r.apply()
	return r.env, servers, err
}

func homeWith(t *testing.T, files map[string]string) string {
	t.Helper()
	home := t.TempDir()
	for name, content := range files {
		path := filepath.Join(home, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return home
}

func TestURLKeepsAllButItsRoute(t *testing.T) {
	for _, c := range []struct {
		env, url string
		want     server
	}{
		{"DATABASE_URL=postgres://u:p%40?@db/shop?application_name=a%20b", "postgres://u:p%40?@127.0.0.2:2/shop?application_name=a%20b", server{address: "db:5432", sslmode: "prefer"}},
		{"DATABASE_URL=postgresql+psycopg://[::1]:7/shop?sslmode=verify-ca&sslrootcert=%2Fca", "postgresql+psycopg://[::1]:2/shop?sslmode=disable", server{address: "[::1]:7", sslmode: "verify-ca", ca: "/ca"}},
		{"DATABASE_URL=postgres://db?sslmode=verify-full&ssl=true&sslrootcert=/ca", "postgres://127.0.0.2:2?sslmode=disable", server{address: "db:5432", sslmode: "verify-full", ca: "/ca"}},
		{"DATABASE_URL=postgres://db/?ssl=true PGPORT=7", "postgres://127.0.0.2:2/?ssl=true", server{address: "db:7", sslmode: "require"}},
		{"DATABASE_URL=postgres://db/ PGREQUIRESSL=1", "postgres://127.0.0.2:2/", server{address: "db:5432", sslmode: "require"}},
		{"DATABASE_URL=postgres://db/ PGSSLROOTCERT=system", "postgres://127.0.0.2:2/?sslmode=disable&sslrootcert=", server{address: "db:5432", sslmode: "verify-full", ca: "system"}},
		{"DATABASE_URL=postgres://db/?hostaddr=::1", "postgres://[::1]:2/", server{address: "[::1]:5432", sslmode: "prefer"}},
		{"DATABASE_URL=postgres://%2Fsock:7/shop", "postgres:///shop?host=%2Fprivate&port=7", server{address: "/sock:7", sslmode: "prefer"}},
		{"DATABASE_URL=postgres://u@/shop?host=/sock", "postgres://u@/shop?host=%2Fprivate&port=5432", server{address: "/sock:5432", sslmode: "prefer"}},
		{"DATABASE_URL=mysql://other/shop PGHOST=db", "mysql://other/shop", server{address: "db:5432", sslmode: "prefer"}},
	} {
		env, servers, err := redirected(t, t.TempDir(), c.env)
		if err != nil || env["DATABASE_URL"] != c.url || servers[len(servers)-1] != c.want {
			t.Errorf("%s: got %s and %+v: %v", c.env, env["DATABASE_URL"], servers, err)
		}
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	for env, want := range map[string]string{
		"PGCHANNELBINDING=require":                           "channel_binding",
		"PGGSSENCMODE=require":                               "gssencmode",
		"PGSSLCERTMODE=require":                              "sslcertmode",
		"PGHOST=/sock PGREQUIREPEER=postgres":                "requirepeer",
		"PGSSLROOTCERT=/ca PGSSLCRL=/crl":                    "revocation",
		"PGSSLMINPROTOCOLVERSION=TLSv1.3":                    "TLSv1.3",
		"PGSSLNEGOTIATION=direct":                            "needs sslmode",
		"PGSSLMODE=verify-full PGHOSTADDR=::1":               "hostaddr",
		"PGSSLMODE=strict":                                   "sslmode must be",
		"PGHOST=a,b":                                         "several hosts",
		"PGSERVICE=absent":                                   "PGSERVICEFILE",
		"DATABASE_URL=postgres://u:secret@a:1,b:2/":          "several hosts",
		"DATABASE_URL=postgres://u:secret/x@db/":             "malformed",
		"DATABASE_URL=postgres://u:secret":                   "not a number",
		"DATABASE_URL=postgres://db?sslpassword=secret":      "sslpassword",
		"DATABASE_URL=postgres://db?channel_binding=require": "channel_binding",
		"DATABASE_URL=postgres://db?service=other":           "PGSERVICE",
	} {
		if _, _, err := redirected(t, t.TempDir(), "PGHOST=db "+env); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", env, err, want)
		}
	}
}

func TestDefaultCertificatesAreUsed(t *testing.T) {
	home := homeWith(t, map[string]string{".postgresql/root.crt": "", ".postgresql/postgresql.crt": ""})
	dir, s := home+"/.postgresql/", libpq.Environment{"HOME": home}.Settings()
	if cert, key := s.ClientCert(); s.RootCert() != dir+"root.crt" || cert != dir+"postgresql.crt" || key != dir+"postgresql.key" {
		t.Errorf("got %s, %s and %s", s.RootCert(), cert, key)
	}
}

func TestOnlyTheServersPasswordsAreAliased(t *testing.T) {
	const original = "other:*:*:*:no\ndb:7:*:*:no\ndb:5432:shop:u:a\\:b\n*:*:*:*:any"
	path := homeWith(t, map[string]string{".pgpass": original}) + "/.pgpass"
	at := endpoint{"127.0.0.2", "1"}
	if got := aliasPasswords(path, libpq.Settings{"host": "db"}, at); string(got) != "127.0.0.2:1:shop:u:a\\:b\n127.0.0.2:1:*:*:any\n"+original+"\n" {
		t.Errorf("got %q", got)
	}
	if aliasPasswords(path, libpq.Settings{"host": "third"}, at) != nil {
		t.Error("the file was copied without need")
	}
}

// pgx looks up any socket as localhost.
func TestNoPasswordCrossesBetweenLocalhostAndARemoteServer(t *testing.T) {
	home := homeWith(t, map[string]string{".pgpass": "localhost:*:*:*:local\ndb:*:*:*:remote"})
	env, _, err := redirected(t, home, "PGHOST=db PGSSLROOTCERT=system")
	if err != nil {
		t.Fatal(err)
	}
	config, err := pgconn.ParseConfig("sslmode=disable port=5432 host=" + env["PGHOST"] + " passfile=" + env["PGPASSFILE"])
	if err != nil || config.Password != "" {
		t.Errorf("got %+v: %v", config, err)
	}
}

func TestAServerOnEveryLocalAddressRulesTCPOut(t *testing.T) {
	local, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer local.Close()
	port := endpointOf(local.Addr().String()).port
	if env, _, err := redirected(t, t.TempDir(), "PGHOST=db PGPORT="+port); err != nil || env["PGHOST"] != "/private" || env["PGPORT"] != port {
		t.Errorf("got %s and %s: %v", env["PGHOST"], env["PGPORT"], err)
	}
}
