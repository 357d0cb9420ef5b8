package generative

import (
	"fmt"
	"slices"
	"strings"
)

// drawKeptKeys puts between deferred loads and their commit whatever could change what a key means, or when it is due.
func (g *generator) drawKeptKeys() {
	g.inTransaction, g.childrenFirst = true, g.chance("children first", 2)
	late := g.childrenFirst
	if g.add(query("BEGIN")); !g.chance("initial modes", 4) {
		g.add(query("SET CONSTRAINTS ALL DEFERRED"))
	}
	if g.chance("a setting before the load", 4) {
		g.add(query(g.drawSetting(readingSettings)))
	}
	if g.chance("a savepoint before the load", 4) {
		g.add(query("SAVEPOINT kept"))
	}
	g.add(g.drawLoad())
	g.childrenFirst = false
	events := g.between("events", 1, 3)
	parentsAt := g.between("parents come", 0, events)
	for i := range events + 1 {
		for _, key := range g.keys {
			if late && i == parentsAt && !g.chance("parent never comes", 6) {
				g.add(query(g.insertLateParent(key)))
			}
		}
		if i < events {
			g.drawEvent()
		}
	}
	if g.chance("uncut commit", 3) {
		g.drawUncutCommit()
	} else {
		g.drawEnd()
	}
}

func (g *generator) drawEvent() {
	kinds := []string{"setting", "setting", "role", "DDL on its tables", "DDL elsewhere", "SET CONSTRAINTS", "savepoint", "load", "bystander"}
	if slices.ContainsFunc(g.columns, func(c column) bool { return c.child == labelType.child }) {
		kinds = append(kinds, "enum label", "enum label", "enum label", "enum label")
	}
	kind := pick(g, "event", kinds...)
	g.markEarlierLoads("kept, then " + kind)
	var sql string
	switch kind {
	case "load":
		g.add(g.drawLoad())
		return
	case "savepoint":
		g.add(query("SAVEPOINT kept"))
		g.drawEvent()
		g.add(query(pick(g, "savepoint", "ROLLBACK TO kept", "ROLLBACK TO kept", "RELEASE kept", "ROLLBACK TO kept; RELEASE kept")))
		return
	case "setting":
		sql = g.drawSetting(slices.Concat(readingSettings, otherSettings))
	case "role":
		sql = g.drawRole()
	case "DDL on its tables":
		sql = g.drawInvolvedDDL()
	case "DDL elsewhere":
		sql = g.drawUnrelatedDDL()
	case "enum label":
		sql = g.drawRelabelling()
	case "SET CONSTRAINTS":
		sql = g.drawIndirectly(g.drawSetConstraints())
	case "bystander":
		sql = g.drawBystander()
	}
	s := query(sql)
	if !strings.Contains(sql, ";") && g.chance("extended", 4) {
		s = g.send("unnamed", statement{sql: sql})
		s.load = false
	}
	if kind == "DDL on its tables" || g.chance("guarded", 3) {
		g.addGuarded(s)
	} else {
		g.add(s)
	}
}

// undoFirst goes ahead of the episode's other repairs, which rely on it.
func (g *generator) undoFirst(steps ...step) { g.afterwards = slices.Concat(steps, g.afterwards) }

type setting struct{ name, value string }

// readingSettings change what a key's text stands for.
var readingSettings = []setting{
	{"DateStyle", "SQL, DMY"}, {"client_encoding", "LATIN1"}, {"TimeZone", "Asia/Tokyo"}, {"IntervalStyle", "sql_standard"},
	{"bytea_output", "escape"}, {"extra_float_digits", "-15"},
}

var otherSettings = []setting{
	{"search_path", "pg_catalog"}, {"search_path", "decoy"}, {"work_mem", "64kB"}, {"row_security", "off"}, {"array_nulls", "off"},
	{"transaction_read_only", "on"}, {"app.tenant", "7"},
}

func (g *generator) drawSetting(among []setting) string {
	s := pick(g, "setting", among...)
	if slices.Contains(readingSettings, s) {
		g.suspectSeveral()
	}
	if s.value == "decoy" { // its parents have the keys that the real ones lack
		g.declare("CREATE SCHEMA decoy; GRANT USAGE ON SCHEMA decoy TO PUBLIC")
		for _, key := range g.keys {
			key.parent = "decoy." + key.parent
			g.declare("CREATE TABLE %s (LIKE %s); GRANT ALL ON %[1]s TO PUBLIC; %[3]s", key.parent, strings.TrimPrefix(key.parent, "decoy."), key.insertParents(lateKey, absentKey))
		}
	}
	return g.drawAssignment(s)
}

func (g *generator) drawRole() string {
	role := pick(g, "role", "loader", "no_switch", "inserter", "appender")
	g.declare("%s", grants[role])
	return g.drawAssignment(setting{pick(g, "by", "role", "role", "session_authorization"), role})
}

// drawAssignment has the value shown after the episode, and then reset.
func (g *generator) drawAssignment(s setting) string {
	g.undoFirst(query(fmt.Sprintf("SELECT current_setting('%s', true)", s.name)), query("RESET "+s.name))
	return fmt.Sprintf(pick(g, "assignment", "SET %s = '%s'", "SET LOCAL %s = '%s'", "SELECT set_config('%s', '%s', true)", "SELECT set_config('%s', '%s', false)",
		"WITH unseen AS (SELECT set_config('%s', '%s', true)) TABLE unseen", "DO $$ BEGIN SET LOCAL %s = '%s'; END $$"), s.name, s.value)
}

// drawIndirectly may put a statement where only the server sees that it runs.
func (g *generator) drawIndirectly(sql string) string {
	return fmt.Sprintf(pick(g, "way", "%s", "%s", "DO $$ BEGIN %s; END $$", "DO $$ BEGIN EXECUTE '%s'; END $$",
		"DO $$ BEGIN %s; EXCEPTION WHEN foreign_key_violation THEN RAISE NOTICE 'caught'; END $$"), sql)
}

// drawInvolvedDDL changes the child or a parent. Postgres refuses much of it while checks are pending.
func (g *generator) drawInvolvedDDL() string {
	if g.undo == "" && g.chance("as anywhere", 3) {
		return g.drawDDL()
	}
	key := pick(g, "key", g.keys...)
	table, first := pick(g, "table", key.parent, "c"), key.columns[0].name
	h := pick(g, "ddl",
		hazard{apply: "ALTER TABLE {t} RENAME TO renamed", undo: "ALTER TABLE renamed RENAME TO {t}"},
		hazard{apply: "ALTER TABLE {t} RENAME " + first + " TO renamed", undo: "ALTER TABLE {t} RENAME renamed TO " + first},
		hazard{apply: "ALTER TABLE {t} ADD spare int", undo: "ALTER TABLE {t} DROP spare"},
		hazard{apply: "CREATE INDEX spare ON {t} (" + first + ")", undo: "DROP INDEX spare"},
		hazard{apply: "CREATE TABLE cousin (LIKE {t})", undo: "DROP TABLE cousin"},
		hazard{apply: "COMMENT ON TABLE {t} IS 'loaded'"},
		hazard{apply: "GRANT SELECT ON {t} TO inserter"},
		hazard{apply: "ANALYZE {t}"},
		hazard{apply: "LOCK {t}"},
		hazard{apply: "REINDEX TABLE " + g.leaf()},
		hazard{apply: "TRUNCATE " + g.leaf()},
	)
	if h.undo != "" {
		g.undoFirst(aside(strings.ReplaceAll(h.undo, "{t}", table)))
	}
	return strings.ReplaceAll(h.apply, "{t}", table)
}

func (g *generator) drawUnrelatedDDL() string {
	h := pick(g, "ddl",
		hazard{apply: "CREATE TABLE elsewhere (n int PRIMARY KEY)", undo: "DROP TABLE elsewhere"},
		hazard{apply: "CREATE TABLE scratch (n int); TRUNCATE scratch; DROP TABLE scratch"},
		hazard{apply: "CREATE INDEX sung ON canary (id)", undo: "DROP INDEX sung"},
		hazard{apply: "ALTER TABLE audit ALTER what SET STATISTICS 10"},
		hazard{apply: "CREATE VIEW seen AS SELECT 1 AS one", undo: "DROP VIEW seen"},
		hazard{apply: "CREATE TYPE mood AS ENUM ('calm')", undo: "DROP TYPE mood"},
		hazard{apply: "ALTER SCHEMA public RENAME TO moved", undo: "ALTER SCHEMA moved RENAME TO public"},
	)
	if h.undo != "" {
		g.undoFirst(aside(h.undo))
	}
	return h.apply
}

// restoreLabels gives each value of the enum the label that it was made with.
const restoreLabels = `DO $$ DECLARE r record; BEGIN FOR pass IN 1..2 LOOP
	FOR r IN SELECT enumlabel, enumsortorder::int AS n FROM pg_enum WHERE enumtypid = 'label'::regtype LOOP
		EXECUTE format('ALTER TYPE label RENAME VALUE %L TO %L', r.enumlabel, CASE pass WHEN 1 THEN r.n::text ELSE (ARRAY[` + labels + `])[r.n] END);
	END LOOP; END LOOP; END $$`

// drawRelabelling makes the text of a missing key that of a present one, or of none.
func (g *generator) drawRelabelling() string {
	g.suspectSeveral()
	g.undoFirst(aside(restoreLabels))
	rename := func(from, to string) string {
		return fmt.Sprintf("ALTER TYPE label RENAME VALUE '%s' TO '%s'", from, to)
	}
	one, other := labelType.key(pick(g, "label", lateKey, absentKey, 1)).text, labelType.key(g.between("other label", 2, presentKeys)).text
	sql := rename(one, "spare")
	if !g.chance("no swap", 3) {
		sql += "; " + rename(other, one) + "; " + rename("spare", other)
	}
	if g.chance("in a function", 3) {
		g.declare("CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE sql; END $$")
		return "SELECT run($$" + sql + "$$)"
	}
	return sql
}

// drawUncutCommit commits in the midst of a Query that the proxy must send whole.
func (g *generator) drawUncutCommit() {
	g.markEarlierLoads("kept, then uncut COMMIT")
	g.inTransaction = false
	s := query(pick(g, "obstacle", "SELECT lower('A')", "COPY (SELECT 1) TO STDOUT", "SAVEPOINT uncut", "DO 'BEGIN END'", "SHOW work_mem",
		"SET LOCAL work_mem = '8MB'; SELECT 'é'", "SELECT abs(1); "+g.drawBystander(), "SELECT abs(1); SET CONSTRAINTS ALL IMMEDIATE") +
		"; " + pick(g, "commit", "COMMIT", "END", "COMMIT AND CHAIN") + "; " + pick(g, "rest", "SELECT 2", "SELECT 1/0", "BEGIN; INSERT INTO canary VALUES (5)", "no such syntax"))
	if g.chance("after a rollback", 12) {
		g.add(query("SAVEPOINT blind"))
		s = query("ROLLBACK TO blind; " + s.text)
		s.mayBeRefused = true
	}
	g.add(s, query("ROLLBACK"))
}
