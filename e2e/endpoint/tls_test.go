package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

const (
	serverSide = "SELECT CASE WHEN ssl THEN 'server sees TLS' ELSE 'server sees plaintext' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	seesTLS    = "server sees TLS"
	seesPlain  = "server sees plaintext"
	onlyTLS    = "accepts only TLS"
	cannotBind = "the proxy and the server have different TLS certificates"
)

func TestSCRAMInEveryTLSCombination(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	const (
		plain    = "sslmode=disable"
		secured  = "sslmode=require"
		unbound  = "sslmode=require channel_binding=disable"
		bound    = "sslmode=require channel_binding=require"
		direct   = "sslmode=require sslnegotiation=direct"
		noBinder = "channel binding" // libpq's own complaint
	)
	verified := "sslmode=verify-full sslrootcert=" + authority.certFile(t)
	for name, c := range map[string]struct {
		flags []string
		want  map[string]string // by the client's settings
	}{
		"no certificate, TLS upstream": {nil, map[string]string{
			plain: seesTLS, "sslmode=prefer": seesTLS, secured: "does not support SSL",
		}},
		"own certificate, plaintext upstream": {proxyIdentity.flags(t, "--upstream-sslmode", "disable"), map[string]string{
			plain: onlyTLS, secured: seesPlain, verified: seesPlain, direct: seesPlain, unbound: seesPlain, bound: noBinder,
		}},
		"the server's certificate": {serverIdentity.flags(t, "--terminate-scram"), map[string]string{
			plain: onlyTLS, secured: seesTLS, verified: seesTLS, direct: seesTLS, unbound: seesTLS, bound: seesTLS,
			secured + " password=mistaken": "password authentication failed",
		}},
		"different certificates": {proxyIdentity.flags(t), map[string]string{
			plain: onlyTLS, unbound: seesTLS, secured: cannotBind, bound: "--terminate-scram",
			"sslmode=prefer":         onlyTLS, // libpq tries again in plaintext
			secured + " user=by_md5": seesTLS, secured + " user=by_password": seesTLS,
		}},
		"different certificates, plaintext allowed": {proxyIdentity.flags(t, "--allow-plaintext"), map[string]string{
			plain: seesTLS, "sslmode=prefer": seesTLS, secured: cannotBind,
		}},
		"different certificates, terminated": {proxyIdentity.flags(t, "--terminate-scram", "--allow-plaintext"), map[string]string{
			secured: seesTLS, verified: seesTLS, direct: seesTLS, unbound: seesTLS, bound: noBinder,
			secured + " password=mistaken":                                   "password authentication failed",
			secured + " user=prepped password='" + preppedPassword + "'":     seesTLS,
			secured + " user=unprepped password='" + unpreppedPassword + "'": seesTLS,
			secured + " require_auth=scram-sha-256":                          "requested a cleartext password",
			// A plaintext client is never asked for its password.
			plain + " require_auth=scram-sha-256": seesTLS,
		}},
		"TLS required": {serverIdentity.flags(t, "--tls-required"), map[string]string{
			plain: onlyTLS, "sslmode=allow": seesTLS, secured: seesTLS,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := harness.StartProxy(t, server.Addr(), c.flags...)
			for settings, want := range c.want {
				if !libpqKnows(server.Major, settings) {
					continue
				}
				if got := psql(t, conninfo(proxy.Addr, settings), serverSide); !strings.Contains(got, want) {
					t.Errorf("%s: want %q in:\n%s", settings, want, got)
				}
			}
			if strings.Contains(proxy.Log(), password) {
				t.Error("the password is in the log")
			}
		})
	}
}

func libpqKnows(major int, settings string) bool {
	for setting, since := range map[string]int{"channel_binding": 13, "require_auth": 16, "sslnegotiation": 17, "max_protocol_version": 18} {
		if major < since && strings.Contains(settings, setting) {
			return false
		}
	}
	return true
}

// libpq, connecting directly, is the oracle for each mode.
func TestUpstreamSSLModesMeanWhatLibpqsDo(t *testing.T) {
	t.Parallel()
	secure := secureServer(t)
	_, port, _ := net.SplitHostPort(secure.Addr())
	trusted, untrusted := authority.certFile(t), otherAuthority.certFile(t)
	plain := testdb.Server(t)
	for _, c := range []struct{ addr, mode, ca, login, want string }{
		{secure.Addr(), "disable", "", "", seesPlain},
		{secure.Addr(), "disable", "", "user=only_tls", "pg_hba.conf rejects"},
		{secure.Addr(), "allow", "", "", seesPlain},
		{secure.Addr(), "allow", "", "user=only_tls", seesTLS},
		{secure.Addr(), "prefer", "", "", seesTLS},
		{secure.Addr(), "prefer", "", "user=only_plain", seesPlain},
		{secure.Addr(), "prefer", trusted, "", seesTLS},
		{secure.Addr(), "require", "", "", seesTLS},
		{secure.Addr(), "require", "", "user=only_plain", "pg_hba.conf rejects"},
		{secure.Addr(), "require", untrusted, "", "certificate"},
		{secure.Addr(), "verify-ca", untrusted, "", "certificate"},
		{"localhost:" + port, "verify-ca", trusted, "", seesTLS},
		{"localhost:" + port, "verify-full", trusted, "", "certificate"},
		{secure.Addr(), "verify-full", untrusted, "", "certificate"},
		{secure.Addr(), "verify-full", trusted, "", seesTLS},
		{plain.Addr(), "prefer", "", "user=postgres password=" + plain.Password, seesPlain},
		{plain.Addr(), "require", "", "", "server does not"},
	} {
		proxy := harness.StartProxy(t, c.addr, "--upstream-sslmode", c.mode, "--upstream-ca", c.ca)
		for route, info := range map[string]string{
			"direct":  conninfo(c.addr, c.login+" sslmode="+c.mode+" sslrootcert='"+c.ca+"'"),
			"proxied": conninfo(proxy.Addr, c.login),
		} {
			if got := psql(t, info, serverSide); !strings.Contains(got, c.want) {
				t.Errorf("%s, %+v: got %s", route, c, got)
			}
		}
		proxy.Kill()
	}
}

// Here libpq would go on in plaintext.
func TestUpstreamCAIsEnforcedInEveryMode(t *testing.T) {
	t.Parallel()
	secure, plain := secureServer(t).Addr(), testdb.Server(t).Addr()
	trusted, untrusted := authority.certFile(t), otherAuthority.certFile(t)
	for _, mode := range [][]string{nil, {"--upstream-sslmode=prefer"}, {"--upstream-sslmode=allow"}} {
		for _, c := range []struct{ addr, ca, login, want string }{
			{secure, trusted, "", seesTLS},
			{secure, trusted, "user=only_plain", "pg_hba.conf rejects"},
			{secure, untrusted, "", "unknown authority"},
			{plain, trusted, "", "does not offer TLS"},
		} {
			proxy := harness.StartProxy(t, c.addr, append(mode, "--upstream-ca", c.ca)...)
			wantText(t, psql(t, conninfo(proxy.Addr, c.login), serverSide), c.want)
			proxy.Kill()
		}
	}
}

// Under run the CA is libpq's, which prefer does not insist on.
func TestRunReachesAServerWithoutTLSInSpiteOfACA(t *testing.T) {
	t.Parallel()
	server := testdb.Server(t)
	cmd := harness.Command(t, "run", "--", server.Program("psql"), "-XAtwc", serverSide)
	cmd.Env = append(cmd.Env, "PGHOST="+pgtest.Host, "PGPORT="+strconv.Itoa(server.Port),
		"PGUSER="+server.User, "PGPASSWORD="+server.Password, "PGSSLROOTCERT="+authority.certFile(t))
	out, _ := cmd.CombinedOutput()
	wantText(t, string(out), seesPlain)
}

// A server that lacks what the client asks for says so before it admits or refuses it.
func TestUpstreamFallbackLooksPastAProtocolNegotiation(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	for mode, user := range map[string]string{"prefer": "only_plain", "allow": "only_tls"} {
		proxy := harness.StartProxy(t, server.Addr(), "--upstream-sslmode", mode)
		for name, c := range map[string]struct {
			version    uint32
			option     string
			negotiated bool
		}{
			"3.2":            {3<<16 | 2, "application_name", server.Major < 18},
			"3.99":           {3<<16 | 99, "application_name", true},
			"unknown option": {3 << 16, "_pq_.novelty", true},
		} {
			conn := dialRaw(t, proxy.Addr)
			write(t, conn, harness.Encode(t, &pgproto3.StartupMessage{
				ProtocolVersion: c.version, Parameters: map[string]string{"user": user, "database": "postgres", c.option: "1"},
			}))
			frontend := pgproto3.NewFrontend(conn, conn)
			reply := must(frontend.Receive())(t)
			_, negotiated := reply.(*pgproto3.NegotiateProtocolVersion)
			if negotiated {
				reply = must(frontend.Receive())(t)
			}
			if _, challenged := reply.(*pgproto3.AuthenticationSASL); !challenged || negotiated != c.negotiated {
				t.Errorf("%s, %s: negotiated = %t, then %T %+v", mode, name, negotiated, reply, reply)
			}
		}
	}
}

func TestClientCertificateStopsAtTheProxy(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	certFile, keyFile := issue("by_cert", authority).writeTo(t, t.TempDir())
	settings := "user=by_cert sslmode=require sslcert=" + certFile + " sslkey=" + keyFile
	proxy := harness.StartProxy(t, server.Addr(), serverIdentity.flags(t, "--upstream-sslmode", "require")...)
	wantText(t, psql(t, conninfo(server.Addr(), settings), serverSide), seesTLS)
	wantText(t, psql(t, conninfo(proxy.Addr, settings), serverSide), "requires a valid client certificate")
}

// libpq with the same certificate is the oracle.
func TestUpstreamClientCertificate(t *testing.T) {
	t.Parallel()
	server := testdb.Private(t, pgtest.Options{
		TLS: &pgtest.TLSFiles{Cert: serverIdentity.certPEM, Key: serverIdentity.keyPEM, ClientCA: authority.certPEM},
		HBA: []string{"hostssl all by_cert 127.0.0.1/32 cert", "hostssl all by_scram 127.0.0.1/32 md5 clientcert=verify-full"},
	})
	testdb.NewOn(t, server, "CREATE USER by_cert; CREATE USER by_scram PASSWORD '"+password+"'")
	for _, c := range []struct {
		shown       *identity
		login, want string
	}{
		{issue("by_cert", authority), "user=by_cert", seesTLS},
		{issue("another", authority), "user=by_cert", "certificate authentication failed"},
		{issue("by_cert", otherAuthority), "user=by_cert", "unknown certificate authority"},
		{issue("by_scram", authority), "user=by_scram", seesTLS},
		{issue("by_scram", authority), "user=by_scram password=mistaken", "password authentication failed"},
	} {
		certFile, keyFile := c.shown.writeTo(t, t.TempDir())
		proxy := harness.StartProxy(t, server.Addr(), "--upstream-sslmode", "require", "--upstream-cert", certFile, "--upstream-key", keyFile)
		wantText(t, psql(t, conninfo(proxy.Addr, c.login), serverSide), c.want)
		direct := psql(t, conninfo(server.Addr(), c.login+" sslmode=require sslcert="+certFile+" sslkey="+keyFile), serverSide)
		if (direct == seesTLS) != (c.want == seesTLS) {
			t.Errorf("%s: a direct connection gives %s", c.login, direct)
		}
		proxy.Kill()
	}

	dir := t.TempDir()
	certFile, keyFile := issue("another", authority).writeTo(t, dir)
	proxy := harness.StartProxy(t, server.Addr(), "--upstream-sslmode", "require", "--upstream-cert", certFile, "--upstream-key", keyFile)
	wantLogin(t, conninfo(proxy.Addr, "user=by_cert"), "28000")
	issue("by_cert", authority).writeTo(t, dir)
	proxy.Signal(t, syscall.SIGHUP)
	proxy.AwaitLog(t, "reloaded")
	wantLogin(t, conninfo(proxy.Addr, "user=by_cert"), "")
}

func TestBadUpstreamCertificateFlags(t *testing.T) {
	t.Parallel()
	certFile, keyFile := proxyIdentity.writeTo(t, t.TempDir())
	_, otherKey := serverIdentity.writeTo(t, t.TempDir())
	for want, flags := range map[string][]string{
		"go together":   {"--upstream-cert", certFile},
		"matching pair": {"--upstream-cert", certFile, "--upstream-key", otherKey},
		"needs TLS":     {"--upstream-cert", certFile, "--upstream-key", keyFile, "--upstream-sslmode", "disable"},
	} {
		args := append([]string{"serve", "--listen", harness.FreeAddr(t), "--upstream", secureServer(t).Addr()}, flags...)
		out, _ := harness.Command(t, args...).CombinedOutput()
		wantText(t, string(out), want)
	}
}

func clientTLS(protocols ...string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(authority.certificate)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", NextProtos: protocols, MinVersion: tls.VersionTLS12}
}

func dialDirectTLS(t *testing.T, addr string) *tls.Conn {
	t.Helper()
	conn := tls.Client(dialRaw(t, addr), clientTLS("postgresql"))
	if err := conn.HandshakeContext(patient(t)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestDirectTLS(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr(), proxyIdentity.flags(t)...)
	conn := dialDirectTLS(t, proxy.Addr)
	write(t, conn, startup(t, 3<<16, "by_trust"))
	wantText(t, strings.Join(greeting(t, conn), "\n"), "ReadyForQuery")

	wantFatal(t, tls.Client(dialRaw(t, proxy.Addr), clientTLS()), "08P01", "ALPN")
	if tls.Client(dialRaw(t, proxy.Addr), clientTLS("h2")).HandshakeContext(patient(t)) == nil {
		t.Error("a handshake for another protocol succeeded")
	}
	plain := harness.SharedProxy(t)
	if tls.Client(dialRaw(t, plain.Addr), clientTLS("postgresql")).HandshakeContext(patient(t)) == nil {
		t.Error("a handshake without a certificate succeeded")
	}
	plain.AwaitLog(t, "there is no --tls-cert")
}

func TestPlaintextBehindSSLRequestIsNotALogin(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr(), proxyIdentity.flags(t)...)
	conn := dialRaw(t, proxy.Addr)
	write(t, conn, append(harness.Encode(t, &pgproto3.SSLRequest{}), startup(t, 3<<16, "by_trust")...))
	if got, _ := io.ReadAll(conn); string(got) != "S" {
		t.Errorf("got %q, want only the S", got)
	}
	proxy.AwaitLog(t, "TLS handshake with the client")
}

func TestSIGHUPReloadsCertificates(t *testing.T) {
	t.Parallel()
	dir, caDir := t.TempDir(), t.TempDir()
	certFile, keyFile := proxyIdentity.writeTo(t, dir)
	caFile, _ := authority.writeTo(t, caDir)
	proxy := harness.StartProxy(t, secureServer(t).Addr(),
		"--tls-cert", certFile, "--tls-key", keyFile, "--upstream-sslmode", "verify-full", "--upstream-ca", caFile)
	shown := func() []string {
		return []string{dialDirectTLS(t, proxy.Addr).ConnectionState().PeerCertificates[0].Subject.CommonName}
	}
	open := harness.Dial(t, conninfo(proxy.Addr, "sslmode=require user=by_md5"))

	writeFile(t, certFile, serverIdentity.certPEM)
	proxy.Signal(t, syscall.SIGHUP)
	proxy.AwaitLog(t, "reload failed")
	wantList(t, shown(), "proxy")

	serverIdentity.writeTo(t, dir)
	proxy.Signal(t, syscall.SIGHUP)
	proxy.AwaitLog(t, "reloaded")
	wantList(t, shown(), "server")
	wantText(t, psql(t, conninfo(proxy.Addr, "sslmode=require"), serverSide), seesTLS)

	otherAuthority.writeTo(t, caDir)
	proxy.Signal(t, syscall.SIGHUP)
	harness.Eventually(t, "the new CA to reject the server", func() bool { return loginCode(t, conninfo(proxy.Addr, "sslmode=require")) == "57P03" })
	open.MustQuery("SELECT 1")
}

func TestLoadAndDrainOverTLS(t *testing.T) {
	t.Parallel()
	db := testdb.NewOn(t, secureServer(t), schema)
	proxy := harness.StartProxy(t, db.Server.Addr(), serverIdentity.flags(t, "--min-rows", "1")...)
	c := harness.Dial(t, strings.Replace(db.URLVia(proxy.Addr), "sslmode=disable", "sslmode=require", 1))
	wantList(t, c.Run(harness.Copy("COPY c FROM STDIN", strings.Repeat("1\t2\n", 50_000))).Tags(), "COPY 50000")
	wantList(t, c.Run(harness.Copy("COPY c FROM STDIN", "1\t9\n")).Errors(), "23503")
	if v := proxy.Verdicts(t, c.PID, 1)[0]; !v.Accelerated {
		t.Errorf("not accelerated: %+v", v)
	}
	proxy.Signal(t, syscall.SIGTERM)
	wantList(t, c.Await(harness.Ready).Errors(), "57P01")
}
