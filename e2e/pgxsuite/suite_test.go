//go:build pgxsuite

package pgxsuite

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// packages are those of pgx whose tests use a server.
var packages = []string{".", "pgconn", "pgproto3", "pgtype", "pgtype/zeronull", "pgxpool", "stdlib", "tracelog"}

const setup = `CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE DOMAIN uint64 AS numeric(20, 0)`

// One test formats an aclitem, which can only name a role that exists.
const trickyRole = ` tricky, ' } " \\ test user `

func TestPgxCannotTellTheProxyFromTheServer(t *testing.T) {
	source := copyOfPgx(t)
	harness.Role(t, trickyRole)
	proxy := harness.StartProxy(t, testdb.Server(t).Addr(), "--min-rows", "1")
	for _, name := range packages {
		t.Run(name, func(t *testing.T) {
			s := build(t, filepath.Join(source, name))
			s.compare(t, testdb.New(t, setup).URL(), testdb.New(t, setup).URLVia(proxy.Addr))
		})
	}
	verdicts := map[string]int{}
	for _, v := range proxy.VerdictsWhere(func(harness.Verdict) bool { return true }) {
		if v.Accelerated {
			v.Reason = "accelerated"
		} else if v.SQLState == "08006" { // Some tests hang up in mid-COPY, which is no decline.
			v.Reason = "connection ended"
		} else if v.Reason == "" {
			t.Errorf("a verdict gives no reason: %+v", v)
		}
		verdicts[v.Reason]++
	}
	t.Logf("verdicts: %v", verdicts)
}

// copyOfPgx copies the version in go.mod, because the module cache is read-only.
func copyOfPgx(t *testing.T) string {
	const module = "github.com/jackc/pgx/v5"
	goCommand(t, ".", "mod", "download", module)
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(goCommand(t, ".", "list", "-m", "-f", "{{.Dir}}", module))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func goCommand(t *testing.T, dir string, args ...string) string {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// suite is one package's compiled tests.
type suite struct {
	dir, binary string
	tests       []string
}

func build(t *testing.T, dir string) suite {
	s := suite{dir: dir, binary: filepath.Join(t.TempDir(), "suite"), tests: serverTests(t, dir)}
	goCommand(t, dir, "test", "-c", "-trimpath", "-vet=off", "-o", s.binary)
	return s
}

var outcomeLine = regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+)`)

// run returns PASS, FAIL or SKIP for each test and subtest, and the output.
func (s suite) run(url string, tests ...string) (map[string]string, string) {
	cmd := exec.Command(s.binary, "-test.v", "-test.timeout=5m", "-test.parallel=4", "-test.run=^("+strings.Join(tests, "|")+")$")
	cmd.Dir = s.dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") }),
		"PGX_TEST_DATABASE="+url, "PGX_TEST_TCP_CONN_STRING="+url, "PGX_TEST_SCRAM_PASSWORD_CONN_STRING="+url)
	out, _ := cmd.CombinedOutput() // Failures, and tests that never ended, show in the outcomes.
	outcomes := map[string]string{}
	for _, match := range outcomeLine.FindAllStringSubmatch(string(out), -1) {
		outcomes[match[2]] = match[1]
	}
	return outcomes, string(out)
}

func (s suite) compare(t *testing.T, directURL, proxiedURL string) {
	direct, output := s.run(directURL, s.tests...)
	counts := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(direct)) {
		if counts[direct[name]]++; direct[name] == "FAIL" {
			t.Logf("%s fails without the proxy", name)
		}
	}
	if counts["PASS"] == 0 || strings.Contains(output, "\npanic: ") {
		t.Fatalf("the direct run broke down:\n%s", tail(output))
	}
	t.Logf("%d tests; with subtests, directly: %v", len(s.tests), counts)

	proxied, _ := s.run(proxiedURL, s.tests...)
	for _, test := range s.tests {
		if !agree(test, direct, proxied) {
			s.compareAlone(t, test, directURL, proxiedURL)
		}
	}
}

// compareAlone gives a second chance to tests that race a timer, and says so.
func (s suite) compareAlone(t *testing.T, test, directURL, proxiedURL string) {
	direct, _ := s.run(directURL, test)
	proxied, output := s.run(proxiedURL, test)
	if agree(test, direct, proxied) {
		t.Logf("%s differed in the full run, but not alone", test)
		return
	}
	t.Errorf("%s: %s directly, %s through the proxy:\n%s", test, direct[test], proxied[test], tail(output))
}

// agree compares a test and its subtests.
func agree(test string, direct, proxied map[string]string) bool {
	for _, outcomes := range []map[string]string{direct, proxied} {
		for name := range outcomes {
			if top, _, _ := strings.Cut(name, "/"); top == test && direct[name] != proxied[name] {
				return false
			}
		}
	}
	return true
}

func tail(output string) string { return output[max(0, len(output)-3000):] }
