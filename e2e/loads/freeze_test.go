package loads

import (
	"os/exec"
	"testing"

	. "pgsluice/e2e/harness"
)

func TestCopyFreeze(t *testing.T) {
	t.Parallel()
	const freeze = "COPY c FROM STDIN (FREEZE)"
	afterTruncate := func(l load) load {
		return inTransaction(func(key string) Step { return Steps(Query("SAVEPOINT s", "TRUNCATE c"), l(key)) })
	}
	rows := copied(freeze, "1\t1\n2\t{k}\n")
	CompareAll(t, []Case{
		accelerated("each way to ask for it", family, afterTruncate(rows),
			afterTruncate(copied("COPY c FROM STDIN WITH FREEZE CSV", "1,{k}\n")),
			afterTruncate(func(key string) Step { return ExtendedCopy("copy c from stdin with (freeze on)", "1\t"+key+"\n") })),
		accelerated("frozen rows are read back", parent+`CREATE TABLE q (id varchar(2) PRIMARY KEY); INSERT INTO q VALUES ('é3');
			CREATE TABLE c (id int, pid varchar(2) REFERENCES q)`, func(key string) Step {
			return Steps(Query("SET client_encoding = LATIN1"), afterTruncate(copied(freeze, "1\t\xe9{k}  \n"))(key))
		}),
		{Name: "the server still refuses it", Setup: family, Errors: "55000 55000 25000", Script: Steps(
			rows("3"), inTransaction(rows)("3"), Query("BEGIN", "TRUNCATE c", "DECLARE k CURSOR FOR SELECT 1"), rows("3"), Query("COMMIT"))},
		handedBack("twice, with a deferred key", parent+`CREATE TABLE c (id int, pid int REFERENCES p INITIALLY DEFERRED)`,
			afterTruncate(func(key string) Step { return Steps(rows("1"), rows(key)) }),
			afterTruncate(func(key string) Step { return Steps(rows("1"), ExtendedCopy(freeze, "1\t"+key+"\n")) })),
		{Name: "a pipeline that its Sync commits", Setup: family, Errors: orphan, Want: Declined("copy_option"),
			Script: Steps(Send(Statement("TRUNCATE c")...), ExtendedCopy(freeze, "1\t1\n2\t9\n"))},
		{Name: "pgbench", Want: func(t testing.TB, r Result) {
			if direct, proxied := r.Direct.Checks, r.Proxied.Checks; direct.Native < 100_000 || proxied.Native > 10 || proxied.Lookups == 0 {
				t.Errorf("the server counts %+v, and %+v in the direct run", proxied, direct)
			}
		}, Script: Steps(func(r *Run) {
			if out, err := exec.CommandContext(t.Context(), r.DB.Server.Program("pgbench"), "-i", "-q", "-I", "dtpfg", r.URL).CombinedOutput(); err != nil {
				r.T.Fatalf("%v: %s", err, out)
			}
		}, Query("SELECT count(*) FROM pgbench_accounts", "TRUNCATE pgbench_accounts CASCADE"))},
	})
}
