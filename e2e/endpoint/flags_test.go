package endpoint

import (
	"bufio"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestBadFlagsNameTheCause(t *testing.T) {
	t.Parallel()
	server := testdb.Server(t)
	own := harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(own)
	certFile, _ := proxyIdentity.writeTo(t, t.TempDir())
	_, otherKey := serverIdentity.writeTo(t, t.TempDir())
	dir := daemonDir(t, nil)
	for flags, want := range map[string]string{
		"--upstream=": "--upstream: want",
		"--upstream postgres://me:secret@localhost/db":                   "not a URL",
		"--upstream localhost:99999":                                     "1 to 65535",
		"--listen " + own + " --upstream " + own:                         "this proxy itself",
		"--listen :" + port + " --upstream localhost:" + port:            "this proxy itself",
		"--admin " + own + " --upstream " + port:                         "this proxy itself",
		"--listen " + server.Addr():                                      "choose another port",
		"--listen localhost":                                             "want HOST:PORT or PORT",
		"--admin 70000":                                                  "--admin",
		"--listen " + dir + "/absent":                                    "must exist",
		"--listen " + dir + ":0":                                         "1 to 65535",
		"--listen /" + strings.Repeat("x", 110):                          "choose another directory",
		"--listen " + server.SocketDir + ":" + strconv.Itoa(server.Port): "another port as DIR:PORT",
		"--listen " + dir + " --upstream " + dir + ":6543":               "this proxy itself",
		"--log-level loud":                                               "--log-level must be one of",
		"--mode fast":                                                    "--mode must be one of",
		"--min-rows 0":                                                   "at least 1",
		"--max-connections=-1":                                           "at least 1",
		"--memory-budget lots":                                           "such as 64MiB",
		"--memory-budget 99999999999999GiB":                              "not a size",
		"--inspect-limit 2GiB":                                           "at most 1GiB",
		"--login-timeout 0s":                                             "more than 0",
		"--drain-timeout 30":                                             "--drain-timeout",
		"--temp-dir " + certFile:                                         "writable directory",
		"--include a[":                                                   "malformed",
		"--tls-required":                                                 "needs --tls-cert",
		"--terminate-scram":                                              "needs --tls-cert",
		"--tls-cert " + certFile:                                         "go together",
		"--tls-cert " + certFile + " --tls-key " + otherKey:              "matching pair",
		"--upstream-sslmode verify-full":                                 "needs --upstream-ca",
		"--upstream-sslmode disable --upstream-ca " + certFile:           "--upstream-ca needs TLS",
		"--allow-from example":                                           "want an IP address",
		"--allow-from 10.0.0.0/33":                                       "want an IP address",
		"--tls-required --allow-plaintext --tls-cert a --tls-key b":      "contradict",
		"--upstream-ca system":                                           "needs --upstream-sslmode verify-full",
		"--upstream-ca " + otherKey:                                      "no PEM certificate",
	} {
		cmd := harness.Command(t, strings.Fields("serve "+flags)...)
		cmd.Env = append(cmd.Env, "PGSLUICE_LISTEN=0", "PGSLUICE_UPSTREAM="+server.Addr())
		var out strings.Builder
		cmd.Stderr = &out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		watchdog := time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() })
		if err := cmd.Wait(); err == nil || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "secret") {
			t.Errorf("%s: %v; want %q in: %s", flags, err, want, &out)
		}
		watchdog.Stop()
	}
}

func TestEnvironmentAloneAndPortZero(t *testing.T) {
	t.Parallel()
	server := testdb.Server(t)
	cmd := harness.Command(t, "serve")
	cmd.Env = append(cmd.Env, "PGSLUICE_LISTEN=0", "PGSLUICE_ADMIN=:0", "PGSLUICE_UPSTREAM="+server.Addr())
	log := must(cmd.StderrPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	line := must(bufio.NewReader(log).ReadString('\n'))(t)
	match := regexp.MustCompile(`msg=listening listen=(127\.0\.0\.1:\d+) admin=(127\.0\.0\.1:\d+)`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the first line is %q", line)
	}
	// The failed login is logged to a closed pipe, which the proxy must survive.
	_ = log.Close()
	wantLogin(t, server.URLVia(match[1], "absent"), "3D000")
	wantLogin(t, server.URLVia(match[1], "postgres"), "")
	if status, _ := httpGet(t, match[2], "/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: status %d", status)
	}
}
