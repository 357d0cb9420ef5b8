package loads

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

// A start sends a whole load of the parents 1 and 9, and reads no reply.
var starts = map[string]Step{
	"INSERT":   Send(Q("INSERT INTO c VALUES (1, 1), (2, 9)")),
	"COPY":     Send(Q("COPY c FROM STDIN"), CopyData("1\t1\n2\t9\n")[0], &pgproto3.CopyDone{}),
	"pipeline": Send(slices.Concat(Statement(oneRow, 1, 1), Statement(oneRow, 2, 9), []Message{&pgproto3.Sync{}})...),
}

func TestConcurrentParents(t *testing.T) {
	t.Parallel()
	const withNine = family + "INSERT INTO p VALUES (9);"
	lockFirst := Aside("BEGIN; SELECT FROM p WHERE id = 1 FOR UPDATE")
	var cases []Case
	for kind, start := range starts {
		meanwhile := func(sql string) Step { return Steps(lockFirst, start, AwaitBlocked(), Aside(sql), Await(Ready)) }
		interrupted := func(name, setting, sqlState string, interrupt ...Step) Case {
			return Case{Name: kind + ": " + name, Setup: withNine, Errors: sqlState, Tolerate: onlyErrorAndStatus, Script: Steps(
				Query(setting), lockFirst, start, Steps(interrupt...), Await(Ready), Aside("ROLLBACK"), Query("RESET ALL"),
				Expect("the next load", Accelerated, insertKey("3")))}
		}
		cases = append(cases,
			Case{Name: kind + ": the awaited holder adds the missing parent", Setup: family, Want: Batched,
				Script: meanwhile("INSERT INTO p VALUES (9); COMMIT")},
			Case{Name: kind + ": the missing parent is added, and rows cannot be handed back", Want: Batched,
				Setup:  family + audit + "CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION audit()",
				Script: meanwhile("INSERT INTO p VALUES (9); COMMIT")},
			Case{Name: kind + ": the awaited holder deletes the parent", Setup: withNine, Errors: orphan, Want: Batched,
				Script: meanwhile("DELETE FROM p WHERE id = 1; COMMIT")},
			Case{Name: kind + ": the awaited holder renumbers the parents", Setup: withNine, Errors: orphan, Want: Batched,
				Script: meanwhile("UPDATE p SET id = 8 WHERE id = 1; COMMIT")},
			Case{Name: kind + ": the awaited holder updates another column", Setup: withNine, Want: Batched,
				Script: meanwhile("UPDATE p SET note = 'new' WHERE id = 1; COMMIT")},
			Case{Name: kind + ": an uncommitted parent does not count", Setup: family, Errors: orphan, Want: Batched,
				Script: Steps(Aside("BEGIN; INSERT INTO p VALUES (9)"), start, Await(Ready), Aside("COMMIT"))},
			Case{Name: kind + ": an update of other columns is not waited for", Setup: withNine, Want: Accelerated,
				Script: Steps(Aside("BEGIN; UPDATE p SET note = 'busy'"), start, Await(Ready), Aside("COMMIT"))},
			Case{Name: kind + ": just the parents in use stay locked", Setup: withNine, Want: Accelerated,
				Script: Steps(Query("BEGIN"), start, Await(Ready), func(r *Run) {
					if free := r.Aside().MustQuery("SELECT id FROM p ORDER BY id FOR UPDATE SKIP LOCKED").Rows(); !slices.Equal(free, []string{"2", "3"}) {
						r.T.Errorf("the unlocked parents are %v, want 2 and 3", free)
					}
				}, Query("COMMIT"))},
			interrupted("a cancel during the check", "", "57014", AwaitBlocked(), Cancel()),
			interrupted("lock_timeout during the check", "SET lock_timeout = 50", "55P03"),
			interrupted("statement_timeout during the check", "SET statement_timeout = 700", "57014"),
		)
	}
	CompareAll(t, append(cases,
		Case{Name: "a cancel amid COPY data", Setup: family, Errors: "57014", Tolerate: withoutContext, Script: Steps(
			Send(Q("COPY c FROM STDIN")), Await(CopyIn), Cancel(), settle, Send(CopyData("1\t1\n")[0], &pgproto3.CopyDone{}), Await(Ready))},
		Case{Name: "a cancel while the target is locked", Setup: family, Errors: "57014", Script: Steps(
			Aside("BEGIN; LOCK c"), starts["INSERT"], AwaitBlocked(), Cancel(), Await(Ready), Aside("ROLLBACK"))},
	))
}
