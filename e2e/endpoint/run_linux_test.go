package endpoint

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestRunShowsProgressAndLetsCtrlCCancel(t *testing.T) {
	t.Parallel()
	keyboard := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))(t)
	defer keyboard.Close()
	if err := unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number := must(unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN))(t)
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))(t)

	db := testdb.New(t, schema)
	blocker := testdb.Connect(t, db.URL())
	must(blocker.Exec(t.Context(), "BEGIN; SELECT FROM p FOR UPDATE"))(t)
	cmd := runScript(t, `exec psql -X "$DATABASE_URL" -c 'INSERT INTO c SELECT i, 1 FROM generate_series(1, 20000) i'`, "DATABASE_URL="+db.URL())
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_ = terminal.Close()

	screen := bufio.NewReader(keyboard)
	for shown := ""; !strings.Contains(shown, "check"); {
		shown = must(screen.ReadString('\x1b'))(t)
	}
	must(keyboard.WriteString("\x03"))(t)
	rest, _ := io.ReadAll(screen) // It ends with EIO.
	wantText(t, string(rest), "canceling statement due to user request", "FAILED (57014")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || strings.Count(string(rest), "Cancel request sent") != 1 {
		t.Errorf("%v, want psql's status and one cancel request in: %q", cmd.ProcessState, rest)
	}
}

// The daemon has a session of its own and no inherited descriptor, and loads only after "run" has returned.
func TestRunLeavesTheProxyToADaemon(t *testing.T) {
	t.Parallel()
	db, temp, gate := testdb.New(t, schema), daemonDir(t, nil), t.TempDir()+"/gate"
	if err := unix.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	opener := must(os.OpenFile(gate, os.O_RDWR, 0))(t)
	defer opener.Close()
	const daemon = `for fd in /dev/fd/*; do fd=${fd##*/}; test $fd -lt 3 || exec {fd}>&-; done
		read && psql -X "$DATABASE_URL" -c 'INSERT INTO c SELECT i, 1 FROM generate_series(1, 20000) i'`
	cmd := runScript(t, `setsid bash -c "$DAEMON" <"$GATE" >/dev/null 2>&1 & exit 7`,
		"DAEMON="+daemon, "GATE="+gate, "DATABASE_URL="+db.URL(), "TMPDIR="+temp)
	cmd.Args = slices.Insert(cmd.Args, 2, "--socket")
	_, stderr := finish(t, cmd) // This also waits for every writer of the two streams.
	wantText(t, cmd.ProcessState.String()+stderr, "exit status 7", "stays in the background")

	must(opener.WriteString("\n"))(t)
	harness.Eventually(t, "the proxy to end and clean up", func() bool { return len(must(os.ReadDir(temp))(t)) == 0 })
	if checks := harness.TakeChecks(t, db); checks.Native > 10 || checks.Lookups == 0 {
		t.Errorf("got %+v, want an accelerated load", checks)
	}
	wantList(t, []string{psql(t, db.URL(), "SELECT count(*) FROM c")}, "20000")
}

func TestRunLeavesNoZombieAndNests(t *testing.T) {
	t.Parallel()
	const script = `orphan=$(sleep 0.1 >&- & echo $!); while kill -0 $orphan; do sleep 0.05; done; "$SELF" run -- psql -XAtc 'SELECT 1'`
	stdout, stderr := finish(t, runScript(t, script, "SELF="+harness.Binary(t)))
	if stdout != "1" {
		t.Errorf("got %q:\n%s", stdout, stderr)
	}
}
