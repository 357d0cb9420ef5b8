package endpoint

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/proxy"
)

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second user, or make a network")
	}
}

// asNobody runs a command as a second operating-system user, and returns all that it prints.
func asNobody(cmd *exec.Cmd) string {
	cmd.Dir, cmd.Env = "/", []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := cmd.CombinedOutput()
	return fmt.Sprintln(string(out), err)
}

func TestUnchallengedLoginIsOnlyForTheProxysOwnUser(t *testing.T) {
	needRoot(t)
	t.Parallel()
	server := testdb.Private(t, pgtest.Options{
		TLS: &pgtest.TLSFiles{Cert: serverIdentity.certPEM, Key: serverIdentity.keyPEM, ClientCA: authority.certPEM},
		HBA: []string{"local all root peer", "hostssl all by_cert 127.0.0.1/32 cert", "host all by_trust 127.0.0.1/32 trust"},
	})
	testdb.NewOn(t, server, "CREATE USER root SUPERUSER; CREATE USER by_cert; CREATE USER by_trust; CREATE USER by_scram PASSWORD '"+password+"'")
	socket := fmt.Sprintf("%s:%d", server.SocketDir, server.Port)
	certFile, keyFile := issue("by_cert", authority).writeTo(t, t.TempDir())
	const sql = "SELECT 'in as ' || current_user"
	stranger := func(addr, settings string) string {
		return asNobody(program(t, "psql", "-XAtw", "-c", sql, conninfo(addr, settings)))
	}
	wantText(t, stranger(socket, "user=root"), "Peer authentication failed")
	onlyOwner := func(addr, role, settings string) {
		t.Helper()
		wantText(t, psql(t, conninfo(addr, settings+" user="+role), sql), "in as "+role)
		wantText(t, stranger(addr, settings+" user="+role), "--allow-remote-trust", "the client has user id 65534")
		wantText(t, stranger(addr, settings), "in as by_scram")
	}

	for role, config := range map[string]proxy.Config{
		"root":     {Upstream: socket},
		"by_cert":  {Upstream: server.Addr(), UpstreamCert: certFile, UpstreamKey: keyFile},
		"by_trust": {Upstream: server.Addr()},
	} {
		flags := []string{"--upstream-cert", config.UpstreamCert, "--upstream-key", config.UpstreamKey}
		onlyOwner(harness.StartProxy(t, config.Upstream, flags...).Addr, role, "")
		open := harness.StartProxy(t, config.Upstream, append(flags, "--allow-remote-trust")...)
		wantText(t, stranger(open.Addr, "user="+role), "in as "+role)

		config.Listen = daemonDir(t, nil) + ":5432"
		embedded := must(proxy.New(t.Context(), config))(t)
		go embedded.Serve()
		onlyOwner(config.Listen, role, "")
		_ = embedded.Shutdown(patient(t))
	}
	onlyOwner(harness.StartProxy(t, socket, proxyIdentity.flags(t)...).Addr, "root", "sslmode=require")
}

// HAProxy runs as nobody.
func TestHAProxyLendsItsClientsNothing(t *testing.T) {
	needRoot(t)
	t.Parallel()
	addr := startFleet(t, testdb.NewOn(t, secureServer(t))).addr
	wantText(t, psql(t, conninfo(addr, "sslmode=require"), serverSide), seesTLS)
	wantText(t, psql(t, conninfo(addr, "sslmode=require user=by_trust"), serverSide), "--allow-remote-trust")
	wantText(t, psql(t, conninfo(addr, ""), serverSide), onlyTLS)
}

func loggedToken(t *testing.T, p *harness.Proxy) string {
	t.Helper()
	p.AwaitLog(t, "admin page")
	match := regexp.MustCompile(`http://token:(\w{26,})@[^"]+`).FindStringSubmatch(p.Log())
	if match == nil {
		t.Fatalf("no address with a token in:\n%s", p.Log())
	}
	return match[1]
}

func TestAdminAsksOtherUsersForTheLoggedToken(t *testing.T) {
	needRoot(t)
	t.Parallel()
	p := harness.StartProxy(t, testdb.Server(t).Addr())
	token := loggedToken(t, p)
	stranger := func(path, token string) string {
		const get = `exec 3<>"/dev/tcp/${0/://}"; printf 'GET %s HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n' "$1" "$2" >&3; head -1 <&3`
		return asNobody(exec.CommandContext(patient(t), "bash", "-c", get, p.Admin, path, token))
	}
	for _, path := range []string{"/", "/metrics", "/api/statements"} {
		wantText(t, stranger(path, ""), "401")
		wantText(t, stranger(path, token), "200 OK")
		if status, _ := httpGet(t, p.Admin, path); status != http.StatusOK {
			t.Errorf("%s: the owner got %d", path, status)
		}
	}
	wantText(t, stranger("/healthz", ""), "200 OK")
	wantText(t, stranger("/readyz", ""), "200 OK")
	if loggedToken(t, harness.StartProxy(t, testdb.Server(t).Addr())) == token {
		t.Error("two proxies made the same token")
	}
}

const outside = "192.0.2.1"

// inOwnNetwork runs the test again in a network namespace that has only loopback
// and the address outside. It is true in that second run.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const marker = "PGSLUICE_TEST_OWN_NETWORK"
	if os.Getenv(marker) == "" {
		harness.Binary(t) // Building and installing may need the real network.
		secureServer(t)
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), marker+"=1"), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if out, err := cmd.CombinedOutput(); errors.Is(err, syscall.EPERM) {
			t.Skip("this system allows no network namespace")
		} else if err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Errorf("%v\n%s", err, out)
		}
		return false
	}
	fd := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))(t)
	defer unix.Close(fd)
	up, alias := must(unix.NewIfreq("lo"))(t), must(unix.NewIfreq("lo:1"))(t)
	up.SetUint16(unix.IFF_UP)
	err := errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up),
		alias.SetInet4Addr(net.ParseIP(outside).To4()), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
	if err != nil {
		t.Fatal(err)
	}
	return true
}

func TestBeyondLoopback(t *testing.T) {
	needRoot(t)
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	server := secureServer(t)
	for want, flags := range map[string][]string{
		"--allow-from":      serverIdentity.flags(t),
		"--allow-plaintext": {"--allow-from", outside},
	} {
		cmd := harness.Command(t, append([]string{"serve", "--listen", "0.0.0.0:0", "--upstream", server.Addr()}, flags...)...)
		out, _ := exec.CommandContext(patient(t), cmd.Path, cmd.Args[1:]...).CombinedOutput()
		wantText(t, string(out), "beyond loopback", want)
	}

	expose := func(flags ...string) (near, far string) {
		near = harness.FreeAddr(t)
		_, port, _ := net.SplitHostPort(near)
		harness.StartProxyWith(t, harness.ProxyOptions{Upstream: server.Addr(), Listen: "0.0.0.0:" + port, Flags: flags})
		return near, outside + ":" + port
	}
	// All of the server's roles are for 127.0.0.1 alone, and only_tls is for TLS alone.
	near, far := expose(serverIdentity.flags(t, "--allow-from", "198.51.100.0/24")...)
	wantText(t, psql(t, conninfo(far, "sslmode=require"), serverSide), outside+" may not connect")
	wantText(t, psql(t, conninfo(near, "sslmode=require"), serverSide), seesTLS)

	_, far = expose(serverIdentity.flags(t, "--allow-from", "198.51.100.0/24,192.0.2.0/24")...)
	wantText(t, psql(t, conninfo(far, "user=only_tls"), serverSide), onlyTLS)
	wantText(t, psql(t, conninfo(far, "user=only_tls sslmode=require"), serverSide), seesTLS)

	_, far = expose("--allow-from", outside, "--allow-plaintext")
	wantText(t, psql(t, conninfo(far, ""), serverSide), seesTLS)
	wantText(t, asNobody(program(t, "psql", "-Xw", conninfo(far, "user=by_trust"))), "--allow-remote-trust")

	const port = ":6544"
	cmd := harness.Command(t, "serve", "--listen", "0", "--upstream", server.Addr(), "--admin", "0.0.0.0"+port)
	log := must(cmd.StderrPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var page string
	for lines := bufio.NewScanner(log); page == "" && lines.Scan(); {
		_, page, _ = strings.Cut(lines.Text(), "url=")
	}
	for _, c := range []struct {
		url, host string
		want      int
	}{
		{"http://127.0.0.1" + port, "localhost", http.StatusOK},
		{"http://127.0.0.1" + port, "rebound.test", http.StatusUnauthorized},
		{"http://" + outside + port, "localhost", http.StatusUnauthorized},
		{"http://" + outside + port + "/readyz", outside, http.StatusOK},
		{strings.Replace(page, "127.0.0.1", outside, 1), outside, http.StatusOK},
	} {
		request := must(http.NewRequestWithContext(patient(t), http.MethodGet, c.url, nil))(t)
		request.Host = c.host
		response := must((&http.Client{Transport: new(http.Transport)}).Do(request))(t)
		if _ = response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%+v: status %d", c, response.StatusCode)
		}
	}
}
