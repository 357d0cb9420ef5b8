package endpoint

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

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
