package commands

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/pgtest/testdb"
)

func find(t *testing.T, output, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("nothing matches %q in:\n%s", pattern, output)
	}
	return match[1]
}

func expectCleanedUp(t *testing.T, output string) {
	t.Helper()
	dir := find(t, output, `removed (/\S+)\.`)
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("%s is still there: %v", dir, err)
	}
	if conn, err := net.Dial("tcp", find(t, output, `PostgreSQL \d+ is on (\S+),`)); err == nil {
		_ = conn.Close()
		t.Error("the server still listens")
	}
}

type runningDemo struct {
	cmd    *exec.Cmd
	lines  *bufio.Reader
	output string
}

// startDemo returns once the demo has printed a line that holds text.
func startDemo(t *testing.T, text string, args ...string) *runningDemo {
	t.Helper()
	d := &runningDemo{cmd: command(t, nil, append([]string{"demo"}, args...)...)}
	pipe, err := d.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	d.cmd.Stderr, d.lines = d.cmd.Stdout, bufio.NewReader(pipe)
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for !strings.Contains(d.output, text) {
		line, err := d.lines.ReadString('\n')
		if d.output += line; err != nil {
			t.Fatalf("the demo ended without printing %q:\n%s", text, d.output)
		}
	}
	return d
}

func (d *runningDemo) interrupt(t *testing.T) outcome {
	t.Helper()
	if err := d.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	rest, _ := io.ReadAll(d.lines)
	_ = d.cmd.Wait()
	return outcome{stdout: d.output + string(rest), code: d.cmd.ProcessState.ExitCode()}
}

// commandsUsed counts the command ids that a statement takes. Each of Postgres's own key checks takes one.
func commandsUsed(t *testing.T, conn *pgx.Conn, sql string) (used int) {
	t.Helper()
	err := pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(t.Context(), sql); err != nil {
			return err
		}
		return tx.QueryRow(t.Context(), "UPDATE customers SET name = name WHERE id = 1 RETURNING cmin::text::int").Scan(&used)
	})
	if err != nil {
		t.Fatal(err)
	}
	return used
}

func TestDemoTimesBothLoadsAndRefusesABadKey(t *testing.T) {
	got := run(t, nil, "demo", "--rows", "30000")
	got.expect(t, 0, "violates foreign key constraint", "Key (customer_id)=(10001) is not present", "still has 30,000 rows", "orders were deleted")
	find(t, got.stdout, `direct +(\d+\.\d\d) s`)
	find(t, got.stdout, `through pgsluice +(\d+\.\d\d) s`)
	if strings.ContainsAny(got.stdout, "\r\x1b") {
		t.Errorf("control characters went to a pipe: %q", got.stdout)
	}
	expectCleanedUp(t, got.stdout)
}

func TestDemoKeepServesUntilInterrupted(t *testing.T) {
	demo := startDemo(t, "generate_series", "--keep", "--rows", "10000")
	direct := testdb.Connect(t, find(t, demo.output, `Direct: .* '(.*)'`))
	proxied := testdb.Connect(t, find(t, demo.output, `Through pgsluice: .* '(.*)'`))

	suggested := strings.Replace(find(t, demo.output, `(INSERT INTO .*);`), "500000", "5000", 1)
	native, batched := commandsUsed(t, direct, suggested), commandsUsed(t, proxied, suggested)
	differs := native >= 5000
	if direct.PgConn().ParameterStatus("server_version") >= "19" { // its own checks take no command, but the proxy's lookups do
		differs = batched > native
	}
	if !differs || batched > 100 {
		t.Errorf("5,000 rows took %d commands directly and %d through the proxy, which does not show a batched check", native, batched)
	}

	page, err := http.Get(find(t, demo.output, `Live page: +(\S+)`))
	if err != nil {
		t.Fatal(err)
	}
	defer page.Body.Close()
	if kind := page.Header.Get("Content-Type"); page.StatusCode != http.StatusOK || !strings.HasPrefix(kind, "text/html") {
		t.Errorf("the page gave %s, %s", page.Status, kind)
	}

	got := demo.interrupt(t)
	got.expect(t, 0)
	expectCleanedUp(t, got.stdout)
}

func TestDemoCleansUpWhenInterruptedInMidLoad(t *testing.T) {
	got := startDemo(t, "orders by COPY", "--rows", "300000").interrupt(t)
	got.expect(t, 130, "interrupted")
	expectCleanedUp(t, got.stdout)
}

func TestDemoRefusesAnUnusableSize(t *testing.T) {
	run(t, nil, "demo", "--rows", "0").expect(t, 2, "--rows must be from")
}
