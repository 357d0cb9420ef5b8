package endpoint

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// serveOnce logs in through a proxy, ends it with the signal, and returns its log.
func serveOnce(t *testing.T, end syscall.Signal, conninfo string, flags ...string) string {
	t.Helper()
	var log strings.Builder
	cmd := harness.Command(t, append([]string{"serve", "--upstream", secureServer(t).Addr()}, flags...)...)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill() }()
	harness.Eventually(t, "a login", func() bool { return psql(t, conninfo, "SELECT 1") == "1" })
	_, _ = cmd.Process.Signal(end), cmd.Wait()
	return log.String()
}

func TestUnixSocketIsLocalAndOutlivesAKill(t *testing.T) {
	t.Parallel()
	dir := daemonDir(t, nil)
	socket := filepath.Join(dir, ".s.PGSQL.6543")
	trusted := fmt.Sprintf("host=%s port=6543 user=by_trust dbname=postgres", dir)
	serveOnce(t, syscall.SIGKILL, trusted, "--listen", dir)
	if mode := must(os.Stat(socket))(t).Mode().Perm(); mode != 0o777 {
		t.Errorf("the socket has mode %o", mode)
	}
	log := serveOnce(t, syscall.SIGTERM, trusted, "--listen", dir+":6543", "--log-level", "debug")
	wantText(t, log, "listen="+socket, "msg=connected", "client=[local] user=by_trust", "msg=disconnected")
	if _, err := os.Stat(socket); !os.IsNotExist(err) {
		t.Errorf("the socket is still there: %v", err)
	}
}

func TestStartUpWarnings(t *testing.T) {
	t.Parallel()
	ca := authority.certFile(t)
	for _, c := range []struct {
		want  string
		flags []string
	}{
		{"", nil},
		{"", proxyIdentity.flags(t, "--tls-required", "--upstream-ca", ca, "--upstream-sslmode", "require")},
		{"msg=\"admin page\" url=http://token:", []string{"--admin", "0"}},
		{"", []string{"--admin", "0", "--admin-token", "sesame"}},
		{"--upstream is repeated", []string{"--upstream", secureServer(t).Addr()}},
	} {
		addr := harness.FreeAddr(t)
		log := serveOnce(t, syscall.SIGTERM, conninfo(addr, "user=by_trust sslmode=prefer"), append(c.flags, "--listen", addr, "--log-level", "warn")...)
		if !strings.Contains(log, c.want) || strings.Count(log, "\n") != min(len(c.want), 1) {
			t.Errorf("%q: want only %q in:\n%s", c.flags, c.want, log)
		}
	}
}

func TestAdminTokenGuardsAllButHealthChecks(t *testing.T) {
	t.Parallel()
	p := harness.StartProxyWith(t, harness.ProxyOptions{Upstream: testdb.Server(t).Addr(), Env: []string{"PGSLUICE_ADMIN_TOKEN=sesame"}})
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for authorization, valid := range map[string]bool{
		"Bearer sesame": true, "bearer sesame": true, basic("anyone:sesame"): true,
		"": false, "Bearer ": false, "Bearer sesam": false, "sesame": false, basic("sesame:"): false,
	} {
		for path, open := range map[string]bool{
			"/healthz": true, "/readyz": true, "/": false, "/page/main.js": false, "/metrics": false, "/api/loads": false,
		} {
			request := must(http.NewRequestWithContext(patient(t), http.MethodGet, "http://"+p.Admin+path, nil))(t)
			request.Header.Set("Authorization", authorization)
			response := must(http.DefaultClient.Do(request))(t)
			_ = response.Body.Close()
			challenged := response.StatusCode == http.StatusUnauthorized && strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Basic ")
			if admitted := response.StatusCode == http.StatusOK; admitted != (valid || open) || admitted == challenged {
				t.Errorf("%s with %q: status %d", path, authorization, response.StatusCode)
			}
		}
	}
}
