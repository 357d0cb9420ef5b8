package loads

import (
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestAParseThatTheServerDoesNotCarryOut(t *testing.T) {
	t.Parallel()
	if Pooled() {
		t.Skip("a pooler keeps its own list of names, and may hang up on a second Parse")
	}
	const other = "INSERT INTO c VALUES (7, 3), (8, 3)"
	failure := []Message{Parse("bad", "SELECT 1/0 FROM nowhere")}
	closeS := &pgproto3.Close{ObjectType: 'S', Name: "s"}
	after := func(name string, messages ...Message) Step {
		return Steps(Synced(Parse(name, twoGoodRows)), Synced(messages...), Synced(Bind(name), Execute()))
	}
	CompareAll(t, []Case{
		{Name: "skipped", Setup: family, Errors: "42P01", Want: Accelerated, Script: after("s", append(failure, Parse("s", twoGoodRows))...)},
		{Name: "skipped with its Close", Setup: family, Errors: "42P01", Want: Accelerated, Script: after("s", append(failure, closeS, Parse("s", twoGoodRows))...)},
		{Name: "skipped and unnamed", Setup: family, Errors: "42P01", Want: Accelerated, Script: after("", append(failure, Parse("", twoGoodRows))...)},
		{Name: "refused as a duplicate", Setup: family, Errors: "42P05", Want: Accelerated, Script: after("s", Parse("s", twoGoodRows))},
		{Name: "skipped after its Close", Setup: family, Errors: "42P01 26000", Script: after("s", closeS, failure[0], Parse("s", twoGoodRows))},
		{Name: "another text, skipped twice", Setup: family, Errors: "42P01", Want: Native, Script: after("s", append(failure, Parse("s", other), Parse("s", other))...)},
		{Name: "another unnamed text, skipped twice", Setup: family, Errors: "42P01", Want: Native, Script: after("", append(failure, Parse("", other), Parse("", other))...)},
	})
}
