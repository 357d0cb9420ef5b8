package loads

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// The Chinook sample database creates its 11 foreign keys before its multi-row INSERTs.
func TestChinookWithDefaultFlags(t *testing.T) {
	t.Parallel()
	script := filepath.Join(Root(t), "..", "shared", "data", "chinook.sql")
	if _, err := os.Stat(script); err != nil {
		t.Skipf("the Chinook sample database is not part of this repository: %v", err)
	}
	db := &testdb.DB{Server: testdb.Server(t), Name: "chinook"} // the script drops and creates it
	output := func(program string, args ...string) []string {
		out, err := exec.Command(db.Server.Program(program), args...).Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
		return slices.DeleteFunc(strings.Split(string(out), "\n"), func(line string) bool {
			// These lines hold a random key, or the address connected to.
			return strings.Contains(line, "restrict ") || strings.HasPrefix(line, "You are now connected")
		})
	}
	loadVia := func(addr string) ([]string, Checks) {
		tags := output("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", script, db.Server.URLVia(addr, "postgres"))
		checks := TakeChecks(t, db)
		return append(tags, output("pg_dump", db.URL())...), checks
	}

	proxy := SharedProxy(t)
	direct, directChecks := loadVia(db.Server.Addr())
	proxied, proxiedChecks := loadVia(proxy.Addr)
	if d := Diff(direct, proxied); d != "" {
		t.Errorf("psql's output and the dump differ %s", d)
	}
	// The script has thirteen INSERTs of 1,000 rows, all into tables with keys.
	Eventually(t, "the large INSERTs' verdicts", func() bool {
		return len(proxy.VerdictsWhere(func(v Verdict) bool { return v.Database == db.Name && v.Rows == 1000 })) == 13
	})
	for _, v := range proxy.VerdictsIn(t, db.Name, 1) {
		if v.Rows == 1000 && !v.Accelerated && v.Reason != "little_gain" { // a table's first may not pay for its facts
			t.Errorf("a large INSERT was declined: %+v", v)
		}
	}
	if proxiedChecks.Lookups == 0 || proxiedChecks.Native*2 > directChecks.Native {
		t.Errorf("the server counts %+v through the proxy, and %+v directly", proxiedChecks, directChecks)
	}
}
