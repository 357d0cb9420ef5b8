package loads

import (
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
)

func TestCallsThatTheGrammarMakes(t *testing.T) {
	t.Parallel()
	overload := func(name, arguments, result string) string {
		return "CREATE FUNCTION pg_catalog." + name + "(" + arguments + ") RETURNS " + result + " LANGUAGE sql AS 'SELECT public.plant()::" + result + "';"
	}
	var cases []Case
	for name, form := range map[string]struct{ setup, from string }{
		"TREAT":        {"", "treat('SELECT plant()::text::tsvector' AS ts_stat)"},
		"TRIM":         {overload("btrim", "int", "text"), "(SELECT trim(1)) s(v) WHERE v > ''"},
		"AT TIME ZONE": {overload("timezone", "int, int", "int"), "(SELECT 1 AT TIME ZONE 1) s(v) WHERE v > 0"},
		"ESCAPE":       {overload("like_escape", "int, int", "text"), "(SELECT 'a' LIKE 1 ESCAPE 1) s(v) WHERE NOT v"},
	} {
		c := Case{Name: name, Setup: family + sideTable + form.setup, Want: Declined("user_code"), Errors: orphan}
		c.Script = Query("INSERT INTO c SELECT 1, 1 FROM " + form.from)
		inBody := c
		inBody.Name, inBody.Script = name+" in a body", Query("INSERT INTO c VALUES (f(), 1)")
		inBody.Setup += "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS $$ SELECT 1 FROM " + form.from + " $$"
		cases = append(cases, c, inBody)
	}
	CompareAll(t, append(cases, accelerated("the built-ins behind such forms", family,
		simple("INSERT INTO c SELECT extract(day FROM now() AT TIME ZONE 'UTC') * 0, trim(' {k}')::int WHERE 'a' SIMILAR TO 'a' ESCAPE '!'"))))
}

func TestARepeatedGrantDoesNotFailALoad(t *testing.T) {
	t.Parallel()
	const code = family + `CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1';
		CREATE FUNCTION fits(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN $1 >= one(); END'; ALTER TABLE c ADD CHECK (fits(id));`
	var cases []Case
	for _, what := range []string{"ALL FUNCTIONS IN SCHEMA public", "ALL ROUTINES IN SCHEMA public", "FUNCTION fits"} {
		grant := "GRANT EXECUTE ON " + what + " TO pg_monitor"
		cases = append(cases, Case{Name: what, Setup: code + grant, Want: Accelerated, Script: duringCopy("1\t1\n", grant, "2\t2\n")})
	}
	CompareAll(t, cases)
}

// A connection keeps a compiled body, and looks up a cast for a variable's type when it first needs one.
func TestAVariableKeepsItsRenamedType(t *testing.T) {
	t.Parallel()
	if Pooled() {
		return // the second load could get another connection
	}
	const mood = "CREATE TYPE mood AS ENUM ('ok');"
	load := func(n string) Step {
		return Query(strings.ReplaceAll("INSERT INTO c VALUES (f(N), 1), (f(N), 2)", "(N)", "("+n+")"))
	}
	Compare(t, Case{Errors: orphan, Setup: family + sideTable + mood + `CREATE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS $$
			DECLARE v mood := 'ok'; BEGIN IF n > 1 THEN RETURN v::int; END IF; RETURN n; END $$`,
		Script: Steps(Expect("at first", Accelerated, load("1")), Aside("ALTER TYPE mood RENAME TO former;"+mood+
			"CREATE FUNCTION stir(former) RETURNS int LANGUAGE sql AS 'SELECT plant()'; CREATE CAST (former AS int) WITH FUNCTION stir"),
			Expect("later", Declined("user_code"), load("2")))})
}
