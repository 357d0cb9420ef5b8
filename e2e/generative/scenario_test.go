package generative

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
	"pgsluice/rewrite"
)

// step is one exchange, which ends with the connection ready.
type step struct {
	text     string // for people
	run      harness.Step
	load     bool
	pipeline bool // its statements may share one check
	anyOrder bool // its rows come in no defined order
	// anyViolation lets a 23503 name another row: after a COPY into partitions or under a deferred
	// key, or after deleting the parent of a deferred key.
	anyViolation bool
}

// scenario is everything that one case does, drawn before any of it runs.
type scenario struct {
	schema
	user      string // "" for the superuser
	steps     []step
	keysLapse bool // the script itself turns a key off, so orphans are no fault
}

func (s *scenario) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s;\nas user %q:\n", strings.Join(s.setup, ";\n"), s.user)
	for i, step := range s.steps {
		fmt.Fprintf(&b, "step %d: %s\n", i, step.text)
	}
	return strings.Replace(b.String(), supportObjects, "-- supportObjects", 1)
}

// generator draws a scenario.
type generator struct {
	scenario
	t             *rapid.T
	lastID        int
	prepared      map[string]string // statement names by SQL
	inTransaction bool
	anyViolation  bool   // for the rest of the episode
	afterwards    []step // undo what the episode did that would make most later loads fail
	mayDefer      bool   // some keys may be deferrable
	childrenFirst bool   // rows refer to late parents, and have no other flaw
	undo          string // reverses the latest hazard
}

// Roles, and what each may do to the tables.
var grants = map[string]string{
	"loader":    "GRANT ALL ON ALL TABLES IN SCHEMA public TO loader",
	"appender":  "GRANT ALL ON ALL TABLES IN SCHEMA public TO appender; REVOKE UPDATE ON c FROM appender",
	"inserter":  "GRANT INSERT ON ALL TABLES IN SCHEMA public TO inserter",
	"no_switch": "GRANT ALL ON ALL TABLES IN SCHEMA public TO no_switch",
}

const mostEpisodes = 30

var scenarios = rapid.Custom(func(t *rapid.T) *scenario {
	g := &generator{t: t, prepared: map[string]string{}}
	g.drawSchema()
	if g.chance("ordinary user", 4) {
		g.user = pick(g, "user", "appender", "appender", "loader", "loader", "inserter", "no_switch")
		g.declare("%s; GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO %s", grants[g.user], g.user)
		if g.user != "no_switch" && !g.chance("no switch function", 3) {
			g.declare("%s GRANT USAGE ON SCHEMA pgsluice TO %s; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgsluice TO %[2]s",
				rewrite.SwitchSQL, g.user)
		}
	}
	// Making the schema is most of a case's cost, so it gets many episodes. Each is one draw, which
	// lets rapid shrink by leaving it out.
	episode := rapid.Custom(func(t *rapid.T) bool {
		g.t = t
		if g.between("another episode", 0, 15) == 0 {
			return false
		}
		g.drawEpisode()
		g.add(g.afterwards...)
		if g.undo != "" && !g.chance("keep the change", 6) {
			g.add(aside(g.undo))
			g.undo = ""
		}
		g.anyViolation, g.afterwards = false, nil
		return true
	})
	for range mostEpisodes {
		if !episode.Draw(t, "episode") {
			break
		}
	}
	return &g.scenario
})

// GoString keeps rapid's report of the drawn value readable.
func (s *scenario) GoString() string { return "\n" + s.String() }

// drawEpisode starts and ends outside a transaction.
func (g *generator) drawEpisode() {
	switch pick(g, "episode", "load", "load", "load", "load", "transaction", "transaction", "children first", "ddl", "session") {
	case "load":
		g.add(g.drawLoad())
	case "transaction":
		g.drawTransaction()
	case "children first":
		g.drawChildrenFirst()
	case "ddl":
		g.add(aside(g.drawDDL()), g.drawLoad())
	case "session":
		sql := pick(g, "session", g.drawBystander(), "DEALLOCATE ALL", "DISCARD ALL", "SET enable_seqscan = off",
			"SET plan_cache_mode = force_generic_plan", "SET statement_timeout = '1h'", "SET DateStyle = 'German'",
			"SET extra_float_digits = -15", "SET standard_conforming_strings = off")
		g.add(query(sql))
		if strings.HasSuffix(sql, " ALL") {
			clear(g.prepared)
		}
	}
}

func aside(sql string) step {
	return step{text: "on another connection: " + sql, run: func(r *harness.Run) { r.Aside().Query(sql) }}
}

func (g *generator) drawTransaction() {
	g.inTransaction = true
	g.add(query(pick(g, "begin", "BEGIN", "BEGIN", "BEGIN", "BEGIN; SET CONSTRAINTS ALL DEFERRED", "BEGIN; SAVEPOINT s",
		"BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ")))
	for range g.between("actions", 1, 5) {
		switch pick(g, "action", "load", "guarded load", "guarded load", "guarded load", "bystander", "constraints", "savepoint", "ddl") {
		case "load":
			g.add(g.drawLoad())
		case "guarded load":
			g.add(query("SAVEPOINT s"), g.drawLoad(), pick(g, "then", leaveSavepoint, leaveSavepoint, query("ROLLBACK TO s")))
		case "bystander":
			g.add(query(g.drawBystander()))
		case "constraints":
			g.add(query(fmt.Sprintf("SET CONSTRAINTS %s %s", pick(g, "which", "ALL", "ALL", g.keys[0].name),
				pick(g, "when", "DEFERRED", "IMMEDIATE"))))
		case "savepoint":
			g.add(query(pick(g, "savepoint", "SAVEPOINT s", "SAVEPOINT s; RELEASE s", "SAVEPOINT s", "ROLLBACK TO s")))
		case "ddl":
			g.add(query(g.drawDDL()))
		}
	}
	g.add(query(pick(g, "end", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK")))
	g.inTransaction = false
}

var leaveSavepoint = step{text: "RELEASE s, or ROLLBACK TO s if that fails", run: func(r *harness.Run) {
	if r.Query("RELEASE s").Errors() != nil {
		r.Query("ROLLBACK TO s")
	}
}}

// drawChildrenFirst loads rows whose parents come later, if at all, as deferred keys allow.
func (g *generator) drawChildrenFirst() {
	g.inTransaction, g.childrenFirst = true, true
	g.add(query("BEGIN; SET CONSTRAINTS ALL DEFERRED"))
	for range g.between("loads", 1, 2) {
		g.add(g.drawLoad())
	}
	if g.chance("bystander", 3) {
		g.add(query(g.drawBystander()))
	}
	for _, key := range g.keys {
		if !g.chance("parent never comes", 5) {
			g.add(query(key.insertParents(lateKey, lateKey)))
		}
	}
	g.add(query(pick(g, "end", "COMMIT", "SET CONSTRAINTS ALL IMMEDIATE; COMMIT")), query("ROLLBACK"))
	g.inTransaction, g.childrenFirst = false, false
}

func (g *generator) drawLoad() step {
	switch pick(g, "load", "insert", "copy", "insert", "copy", "pipeline", "update", "script") {
	case "copy":
		return g.drawCopy()
	case "pipeline":
		return g.drawPipeline()
	case "script":
		return g.drawScript()
	case "update":
		s := g.drawProtocol(g.drawUpdate())
		s.anyOrder = true
		return s
	}
	return g.drawProtocol(g.drawInsert())
}

func (g *generator) add(steps ...step) {
	for _, s := range steps {
		s.anyViolation = g.anyViolation
		g.steps = append(g.steps, s)
	}
}

// between is uniform, where rapid's own ranges favour their ends. It shrinks towards low.
func (g *generator) between(label string, low, high int) int {
	const bits = 6
	n := 0
	for range bits {
		if n *= 2; rapid.Bool().Draw(g.t, label) {
			n++
		}
	}
	return low + n*(high-low+1)>>bits
}

// chance is true one time in n, and shrinks towards false.
func (g *generator) chance(label string, n int) bool { return g.between(label, 1, n) == n }

// pick shrinks towards the first choice.
func pick[T any](g *generator, label string, choices ...T) T {
	return choices[g.between(label, 0, len(choices)-1)]
}

func shuffled[T any](g *generator, label string, items []T) []T {
	return rapid.Permutation(slices.Clone(items)).Draw(g.t, label)
}
