package endpoint

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// runScript prepares "pgsluice run -- sh -c script", with an environment that names the secure server.
func runScript(t *testing.T, script string, env ...string) *exec.Cmd {
	t.Helper()
	server := secureServer(t)
	cmd := exec.CommandContext(patient(t), harness.Binary(t), "run", "--", "sh", "-c", script)
	cmd.Env = slices.Concat([]string{
		"PATH=" + server.BinDir + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=C",
		"PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(server.Port), "PGUSER=by_trust", "PGDATABASE=postgres",
	}, env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from any terminal of the tester's
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(out.String()), errs.String()
}

// firstLine starts the command and waits for it to print.
func firstLine(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out := must(cmd.StdoutPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))(t))
}

func TestRunAcceleratesAndReports(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, schema, "CREATE TABLE skipped (pid int REFERENCES p)")
	cmd := runScript(t, `psql -XAt "$DATABASE_URL"`, "DATABASE_URL="+db.URL(), "PGSLUICE_EXCLUDE=skipped")
	cmd.Stdin = strings.NewReader(strings.Repeat("INSERT INTO c SELECT i, 1 FROM generate_series(1, 20000) i;\n", 2) +
		"INSERT INTO skipped SELECT 1 FROM generate_series(1, 15000);\n" +
		"COPY c FROM STDIN;\n" + strings.Repeat("1\t9\n", 20000) + "\\.\n")
	stdout, stderr := finish(t, cmd)
	if want := "INSERT 0 20000\nINSERT 0 20000\nINSERT 0 15000"; stdout != want {
		t.Errorf("standard output is %q", stdout)
	}
	for _, line := range []string{
		`pgsluice: 55,000 rows written, 40,000 accelerated`,
		`public.c +40,000 +40,000 +40,000 +0 +1 statement FAILED \(23503`,
		`public.skipped +15,000 +0 +0 +15,000 +table_excluded`,
		`Why: .*--exclude.*\n +Fix: \w`,
	} {
		if !regexp.MustCompile(line).MatchString(stderr) {
			t.Errorf("nothing matches %q in:\n%s", line, stderr)
		}
	}
	if checks := harness.TakeChecks(t, db); checks.Native < 15000 || checks.Native > 15010 || checks.Lookups == 0 {
		t.Errorf("got %+v, want native checks for little more than the rows of the excluded table", checks)
	}
}

func TestRunKeepsTheLoginAndItsTLS(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	ca, otherCA := authority.certFile(t), otherAuthority.certFile(t)
	files := t.TempDir()
	cert, key := issue("by_cert", authority).writeTo(t, files)
	writeFile(t, files+"/pgpass", fmt.Appendf(nil, "%s:*:by_scram:%s\n", server.Addr(), password))
	writeFile(t, files+"/services", fmt.Appendf(nil, "[shop]\nhost=127.0.0.1\nport=%d\nuser=by_scram\nsslmode=verify-full\nsslrootcert=%s\n", server.Port, ca))
	url := "DATABASE_URL=postgres://by_scram@" + server.Addr() + "/postgres"
	const proxied, failed = "the command connected", "login failed"
	for name, c := range map[string]struct {
		env                    []string
		arguments, ssl, report string
	}{
		"prefer":              {nil, "", "t", proxied},
		"disable":             {[]string{"PGSSLMODE=disable"}, "", "f", proxied},
		"password file":       {[]string{"PGUSER=by_scram"}, "", "t", proxied},
		"verify-full":         {[]string{"PGUSER=by_scram", "PGSSLMODE=verify-full", "PGSSLROOTCERT=" + ca}, "", "t", proxied},
		"wrong authority":     {[]string{"PGSSLMODE=require", "PGSSLROOTCERT=" + otherCA}, "", "", failed},
		"wrong name":          {[]string{"PGHOST=localhost", "PGSSLMODE=verify-full", "PGSSLROOTCERT=" + ca}, "", "", failed},
		"no downgrade":        {[]string{"PGUSER=only_plain", "PGPASSWORD=" + password, "PGSSLMODE=require"}, "", "", failed},
		"certificate":         {[]string{"PGUSER=by_cert", "PGSSLCERT=" + cert, "PGSSLKEY=" + key}, "", "t", proxied},
		"URL over system CA":  {[]string{url + "?sslrootcert=" + ca, "PGSSLROOTCERT=system", "PGSSLMODE=verify-full"}, `"$DATABASE_URL"`, "t", proxied},
		"service":             {[]string{"PGSERVICE=shop", "PGSERVICEFILE=" + files + "/services"}, "", "t", proxied},
		"URL":                 {[]string{url + "?sslmode=verify-full&sslrootcert=" + ca}, `"$DATABASE_URL"`, "t", proxied},
		"URL, require":        {[]string{url + "?sslmode=require"}, `"$DATABASE_URL"`, "t", proxied},
		"URL, prefer":         {[]string{url + "?sslmode=prefer", "PGSSLMODE=verify-full", "PGSSLROOTCERT=" + ca}, `"$DATABASE_URL"`, "t", proxied},
		"URL, wrong CA":       {[]string{url, "PGSSLMODE=verify-ca", "PGSSLROOTCERT=" + otherCA}, `"$DATABASE_URL"`, "", failed},
		"require, SCRAM":      {[]string{"PGUSER=by_scram", "PGSSLMODE=require"}, "", "t", proxied},
		"require, lowered":    {[]string{"PGUSER=by_scram", "PGSSLMODE=require"}, "sslmode=disable", "t", proxied},
		"require_auth":        {[]string{"PGUSER=by_scram", "PGSSLMODE=require", "PGREQUIREAUTH=scram-sha-256"}, "", "t", proxied},
		"hostaddr":            {[]string{"PGHOSTADDR=127.0.0.1"}, "-h elsewhere.invalid", "t", proxied},
		"URL and hostaddr":    {[]string{url, "PGHOSTADDR=127.0.0.1"}, `"$DATABASE_URL"`, "t", proxied},
		"the command's spans": {[]string{"OTEL_TRACES_EXPORTER=console"}, "", "t", "the proxy makes no spans: OTEL_TRACES_EXPORTER"},
		"around, checked":     {[]string{"PGSSLMODE=verify-ca", "PGSSLROOTCERT=" + otherCA}, "-h 127.0.0.1", "", "nothing connected"},
		"around":              {[]string{"PGSSLMODE=require"}, fmt.Sprint("-h 127.0.0.1 -p ", server.Port), "t", "nothing connected"},
	} {
		temp := daemonDir(t, nil)
		stdout, stderr := finish(t, runScript(t, "psql -XAtw -c 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()' "+c.arguments,
			append(c.env, "PGPASSFILE="+files+"/pgpass", "TMPDIR="+temp)...))
		if stdout != c.ssl || !strings.Contains(stderr, c.report) || strings.Contains(stderr, password) {
			t.Errorf("%s: TLS is %q, want %q and %q in:\n%s", name, stdout, c.ssl, c.report, stderr)
		}
		wantList(t, must(filepath.Glob(temp+"/*"))(t))
	}
}

func TestRunPassesStatusAndSignals(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{"exit 7": "exit status 7", "kill -TERM $$": "signal: terminated", "kill -KILL $$": "exit status 137"} {
		cmd := runScript(t, script)
		if finish(t, cmd); cmd.ProcessState.String() != want {
			t.Errorf("%s: %v, want %s", script, cmd.ProcessState, want)
		}
	}
	for arguments, want := range map[string]int{"": 2, "--min-rows 0 true": 2, "--upstream a/b true": 125, "-- /": 126, "-- ./absent": 127} {
		cmd := runScript(t, "")
		cmd.Args = append(cmd.Args[:2], strings.Fields(arguments)...)
		if _, stderr := finish(t, cmd); cmd.ProcessState.ExitCode() != want {
			t.Errorf("run %s: %v, want %d: %s", arguments, cmd.ProcessState, want, stderr)
		}
	}
	// The proxy must outlast the signal, for a command that cleans up.
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1} {
		cmd := runScript(t, `trap 'exit $(psql -XAtc "SELECT 42")' TERM QUIT USR1; echo; while kill -0 $PPID; do sleep 0.05; done`)
		firstLine(t, cmd)
		if _, _ = cmd.Process.Signal(signal), cmd.Wait(); cmd.ProcessState.ExitCode() != 42 {
			t.Errorf("%v: %v", signal, cmd.ProcessState)
		}
	}
	cmd := runScript(t, "echo $$; exec sleep 300")
	pid := must(strconv.Atoi(firstLine(t, cmd)))(t)
	_, _ = cmd.Process.Kill(), cmd.Wait()
	harness.Eventually(t, "SIGKILL to reach the command", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestRunKeepsOtherUsersOut(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second user")
	}
	refusals := map[string]string{secureServer(t).SocketDir: "Permission denied"}
	if runtime.GOOS == "linux" {
		refusals["127.0.0.1"] = "private to the user"
	}
	for host, want := range refusals {
		cmd := runScript(t, `echo "host=$PGHOST port=$PGPORT user=by_scram password='$PGPASSWORD' dbname=postgres"; cat`, "PGPASSWORD="+password, "PGHOST="+host)
		input := must(cmd.StdinPipe())(t)
		trusted := firstLine(t, cmd)
		wantList(t, []string{psql(t, trusted, "SELECT 1")}, "1")
		stranger := program(t, "psql", "-XAtwc", "SELECT 1", trusted)
		stranger.Dir, stranger.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if _, stderr := finish(t, stranger); !strings.Contains(stderr, want) {
			t.Errorf("%s: want %q in: %s", host, want, stderr)
		}
		_, _ = input.Close(), cmd.Wait()
	}
}

func TestRunWaitsForLoadsInTheBackground(t *testing.T) {
	t.Parallel()
	const load = `INSERT INTO c SELECT i, 1 FROM generate_series(1, 1000) i`
	for name, script := range map[string]string{
		"not yet connected": `(sleep 1; psql -Xq "$DATABASE_URL" -c "$LOAD") >/dev/null 2>&1 &`,
		"between two":       `(psql -Xq "$DATABASE_URL" -c SELECT; sleep 1; psql -Xq "$DATABASE_URL" -c "$LOAD") >/dev/null 2>&1 &`,
		"idle at first":     `(sleep 3; echo "$LOAD") 2>&- | nohup psql -Xq "$DATABASE_URL" >/dev/null 2>&1 &`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, schema)
			cmd := runScript(t, script, "DATABASE_URL="+db.URL(), "LOAD="+load)
			_, stderr := finish(t, cmd)
			wantText(t, cmd.ProcessState.String()+stderr, "exit status 0", "waiting for the connections", " accelerated")
			wantList(t, []string{psql(t, db.URL(), "SELECT count(*) FROM c")}, "1000")
		})
	}
}

func TestRunFailsIfItCutsAConnection(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"connection":   `exec 3<&0; (echo 'SELECT 1;'; cat <&3) | psql -XAt >"$HOME/out" & until test -s "$HOME/out"; do sleep 0.05; done`,
		"mere process": `exec 3<&0; cat <&3 &`,
	} {
		cmd := runScript(t, script)
		input, stderr := must(cmd.StdinPipe())(t), bufio.NewReader(must(cmd.StderrPipe())(t))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		wantText(t, must(stderr.ReadString('\n'))(t), "waiting for the connections")
		_ = cmd.Process.Signal(syscall.SIGTERM)
		for line := ""; !strings.Contains(line, "were cut off"); {
			line = must(stderr.ReadString('\n'))(t)
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 125 {
			t.Errorf("%s: %v, want 125", name, cmd.ProcessState)
		}
		_ = input.Close()
	}
}

// verify shares the reader of settings, and only this package has a server with TLS.
func TestVerifyConnectsWherePsqlDoes(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	cert, key := issue("by_cert", authority).writeTo(t, t.TempDir())
	checked := "sslmode=verify-full sslrootcert=" + authority.certFile(t)
	for settings, succeeds := range map[string]bool{
		checked: true,
		checked + " host=localhost hostaddr=127.0.0.1":                                  false,
		"sslmode=require sslrootcert=" + otherAuthority.certFile(t):                     false,
		"sslmode=require channel_binding=require":                                       true,
		"sslmode=require user=by_cert sslcert=" + cert + " sslkey=" + key:               true,
		"sslmode=require ssl_min_protocol_version=TLSv1.3":                              true,
		"sslmode=require ssl_min_protocol_version=TLSv1 ssl_max_protocol_version=TLSv1": server.Major < 13, // which still accepts that
	} {
		dsn := conninfo(server.Addr(), settings)
		out, err := harness.Command(t, "verify", dsn).CombinedOutput()
		direct := psql(t, dsn, "SELECT 1")
		if known := !strings.Contains(direct, "invalid connection option"); (err == nil) != succeeds || known && (direct == "1") != succeeds { // psql 12 lacks some
			t.Errorf("%s: psql gave %q, and verify: %s", settings, direct, out)
		}
	}
}
