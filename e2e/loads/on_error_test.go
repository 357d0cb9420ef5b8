package loads

import (
	"slices"
	"testing"

	. "pgsluice/e2e/harness"
)

func TestCopyThatSkipsRows(t *testing.T) {
	t.Parallel()
	const ignoring = "COPY c FROM STDIN (ON_ERROR ignore)"
	CompareAll(t, slices.Concat(since(t, 17,
		accelerated("good and bad rows", family, copied(ignoring, "1\t1\n2\t{k}\n"), copied(ignoring, "x\t8\n1\t{k}\n"), copied(ignoring, "1\t{k}\n2\tx\n"),
			copied("COPY c FROM STDIN (FORMAT csv, ON_ERROR 'IGNORE', LOG_VERBOSITY verbose)", "x,8\n1,{k}\n"), copied("COPY c FROM STDIN (ON_ERROR stop)", "1\t{k}\n")),
		declined("copy_option", "partitions", leafyFamily, copied(ignoring, "x\t8\n1\t{k}\n")),
		accelerated("a deferred key", parent+"CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE INITIALLY DEFERRED)", inTransaction(copied(ignoring, "x\t8\n1\t{k}\n"))),
		Case{Name: "a skipped row locks no parent", Setup: family, Want: Accelerated,
			Script: Steps(Aside("BEGIN; SELECT FROM p WHERE id = 2 FOR UPDATE"), Copy(ignoring, "x\t2\n1\t1\n"), Aside("COMMIT"))},
		Case{Name: "every row is skipped, after another load", Setup: family, Want: Accelerated,
			Script: Steps(Query("BEGIN"), copyKey("3"), Copy(ignoring, "x\t9\n"), Copy(ignoring, "x\t9\n1\t1\n"), Query("COMMIT"))},
	), since(t, 18,
		Case{Name: "REJECT_LIMIT", Setup: family, Errors: "22P02", Want: Accelerated, Script: Steps(
			Copy("COPY c FROM STDIN (ON_ERROR ignore, REJECT_LIMIT 1)", "x\t9\nx\t9\n"), Copy("COPY c FROM STDIN (ON_ERROR ignore, REJECT_LIMIT 10)", "x\t9\n1\t1\n"))},
	), since(t, 19,
		declined("copy_option", "set_null", family, copied("COPY c FROM STDIN (ON_ERROR set_null)", "x\t{k}\n")),
	), before(t, 17,
		Case{Name: "an old server", Setup: family, Errors: "42601", Script: Query(ignoring)},
	)))
}
