package commands

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

const (
	guideSchema = `CREATE TABLE customers (id int PRIMARY KEY);
		CREATE TABLE orders (id int, customer_id int REFERENCES customers ON DELETE CASCADE);
		INSERT INTO customers SELECT generate_series(1, 1000)`
	guideJob = "INSERT INTO orders SELECT i, 201 + i % 800 FROM generate_series(1, 50000) i"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// The guides run in the page's order on one database, with default flags.
func TestGuidesWork(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "guides.md"))
	if err != nil {
		t.Fatal(err)
	}
	guides := []struct {
		heading, output string
		orders          int // afterwards
		native          int64
		accelerated     bool
	}{
		{"Speed up an import", "50,000 accelerated", 50000, 0, true},
		{"Refresh a database from a dump", "60,000 accelerated", 60000, 0, true},
		{"Purge with cascades", "DELETE 200", 48000, 0, true},
		{"Put it in front of an application", "INSERT 0 50000", 98000, 0, true},
		{"Find out why something was slow", "pgsluice: public.orders: accelerated", 198000, 50000, true},
		{"When not to use it", "found 0 orphans", 248000, 0, false},
	}
	sections := strings.Split(string(page), "\n## ")[1:]
	if len(sections) != len(guides) {
		t.Fatalf("the page has %d sections, and the test %d", len(sections), len(guides))
	}
	db := testdb.New(t, guideSchema)
	shell, conn := newGuideShell(t, db), db.Connect(t)
	for i, want := range guides {
		if !strings.HasPrefix(sections[i], want.heading+"\n") {
			t.Fatalf("section %d is not %q", i+1, want.heading)
		}
		var output string
		for _, block := range shellBlock.FindAllStringSubmatch(sections[i], -1) {
			output += shell.run(t, block[1])
		}
		var orders int
		if err := conn.QueryRow(t.Context(), "SELECT count(*) FROM orders").Scan(&orders); err != nil {
			t.Fatal(err)
		}
		checks := harness.TakeChecks(t, db)
		if !strings.Contains(output, want.output) || orders != want.orders || checks.Native != want.native || (checks.Lookups > 0) != want.accelerated {
			t.Errorf("got %d orders and checks %+v, want %+v:\n%s", orders, checks, want, output)
		}
	}
}

// guideShell is the reader's terminal, with the test's own ports for the page's.
type guideShell struct {
	dir, listen string
	env         []string
	ports       *strings.Replacer
}

func newGuideShell(t *testing.T, db *testdb.DB) *guideShell {
	t.Helper()
	source := testdb.New(t, guideSchema, "INSERT INTO orders SELECT i, 1 + i % 1000 FROM generate_series(1, 60000) i")
	s := &guideShell{dir: t.TempDir(), listen: harness.FreeAddr(t)}
	_, listenPort, _ := net.SplitHostPort(s.listen)
	serverPort := strconv.Itoa(db.Server.Port)
	s.ports = strings.NewReplacer("localhost:5432", net.JoinHostPort(pgtest.Host, serverPort), "6543", listenPort, "6544", "0")
	s.env = []string{
		"PATH=" + filepath.Dir(harness.Binary(t)) + ":" + db.Server.BinDir + ":" + os.Getenv("PATH"), "HOME=" + s.dir,
		"PGHOST=" + pgtest.Host, "PGPORT=" + serverPort, "PGDATABASE=" + db.Name,
		"PGUSER=" + db.Server.User, "PGPASSWORD=" + db.Server.Password, "SOURCE_URL=" + source.URL(),
	}
	var csv strings.Builder
	for i := range 50000 {
		fmt.Fprintf(&csv, "%d,%d\n", i, 201+i%800)
	}
	for name, text := range map[string]string{"orders.csv": csv.String(), "job.sql": guideJob} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// run returns a block's output. A proxy is left running until the test ends.
func (s *guideShell) run(t *testing.T, block string) string {
	t.Helper()
	if strings.HasPrefix(block, "pgsluice serve") {
		s.serve(t, block)
		return ""
	}
	output, err := s.command(t, block).CombinedOutput()
	if err != nil {
		t.Fatalf("%s%v\n%s", block, err, output)
	}
	return string(output)
}

func (s *guideShell) serve(t *testing.T, block string) {
	t.Helper()
	proxy := s.command(t, "exec "+block)
	proxy.Stderr = t.Output()
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = proxy.Wait() }) // The test's context has killed it.
	harness.Eventually(t, "the proxy listens", func() bool {
		conn, err := net.Dial("tcp", s.listen)
		return err == nil && conn.Close() == nil
	})
}

func (s *guideShell) command(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", s.ports.Replace(script))
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}
