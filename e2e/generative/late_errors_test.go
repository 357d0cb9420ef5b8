package generative

// lateErrors are by the stage at which the server finds them. It parses a whole Query before it runs any of it.
var lateErrors = map[string][]string{
	"syntax":   {"no such syntax", "no such syntax", "SELECT 'é', (", "INSERT INTO c VALUES (1,)", "SELECT 'unended", "SELECT 1 LIMIT 1, 2"},
	"analysis": {"SELECT nowhere", "SELECT nowhere", "INSERT INTO nowhere VALUES (1)", "SELECT 'é'::int", "INSERT INTO c (id) VALUES (1, 2)", "DO 'no such syntax'"},
	"run-time": {"SELECT 1/0", "SELECT 1/0", "SELECT 1/0", "INSERT INTO c (id) VALUES (NULL)", "DO 'BEGIN RAISE division_by_zero; END'", "RELEASE nowhere"},
}

// What a rollback does not undo shows whether a statement ran before the error was found.
const (
	showLasting = `SELECT last_value, is_called, (SELECT count(*) FROM pg_prepared_statements WHERE name = 'lasting'),
		(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), current_setting('lock_timeout') FROM tickets`
	undoLasting = "SELECT pg_advisory_unlock_all(); RESET lock_timeout; DEALLOCATE lasting"
)

// drawLateError sends a Query that fails some statements after a load.
func (g *generator) drawLateError() {
	g.declare("CREATE SEQUENCE tickets; GRANT ALL ON tickets TO PUBLIC")
	stage := pick(g, "stage", "syntax", "analysis", "run-time")
	g.mark("late " + stage + " error")
	var script []statement
	then := func(choices ...string) {
		if sql := pick(g, "statement", choices...); sql != "" {
			script = append(script, statement{sql: sql})
		}
	}
	lasting := []string{"", "", "", "", "", "", "SELECT nextval('tickets')", "SELECT pg_advisory_lock(1)", "PREPARE lasting AS SELECT 1",
		"SET lock_timeout = '1h'", "INSERT INTO canary VALUES (6)", "NOTIFY rows"}
	controls := []string{""}
	switch pick(g, "block", "none", "none", "in the script", "in the script", "open already") {
	case "in the script":
		then("BEGIN", "BEGIN", "BEGIN", "BEGIN", "BEGIN", "BEGIN; SET CONSTRAINTS ALL DEFERRED", "SELECT 1; BEGIN", "")
		controls = []string{"", "", "COMMIT", "COMMIT; BEGIN", "SAVEPOINT s", "ROLLBACK"}
	case "open already":
		g.add(query("BEGIN; SAVEPOINT s"))
		controls = []string{"", "", "COMMIT", "RELEASE s; SAVEPOINT s"}
	}
	if g.chance("lasting first", 3) { // which mostly keeps the script from being cut
		then(lasting...)
	}
	g.literalsOnly = true
	for range g.between("loads", 1, 2) {
		script = append(script, g.drawInsert())
		then(lasting...)
		then(controls...)
	}
	g.literalsOnly = false
	then(lateErrors[stage]...)
	if then("", "SELECT 1"); len(controls) > 1 {
		then("COMMIT", "COMMIT", "")
	}
	s := query(lines(script))
	s.load, s.pipeline = true, true
	g.add(s, query(pick(g, "end", "COMMIT", "ROLLBACK TO s; COMMIT")), query("ROLLBACK"), query(showLasting), query(undoLasting))
}
