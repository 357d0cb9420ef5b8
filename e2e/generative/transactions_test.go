package generative

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

func (g *generator) drawTransaction() {
	g.inTransaction = true
	g.add(query(g.drawBegin() + pick(g, "and", "", "", "", "; SET CONSTRAINTS ALL DEFERRED", "; SAVEPOINT s")))
	for range g.between("actions", 1, 5) {
		switch pick(g, "action", "load", "guarded load", "guarded load", "guarded load", "bystander", "constraints", "savepoint", "ddl") {
		case "load":
			g.add(g.drawLoad())
		case "guarded load":
			g.addGuarded(g.drawLoad())
		case "bystander":
			g.add(query(g.drawBystander()))
		case "constraints":
			g.add(query(g.drawSetConstraints()))
		case "savepoint":
			g.add(query(pick(g, "savepoint", "SAVEPOINT s", "SAVEPOINT s; RELEASE s", "SAVEPOINT s", "ROLLBACK TO s")))
		case "ddl":
			g.add(query(g.drawDDL()))
		}
	}
	g.drawEnd()
}

func (g *generator) drawSetConstraints() string {
	return fmt.Sprintf("SET CONSTRAINTS %s %s", pick(g, "which", "ALL", "ALL", g.keys[0].name, "public."+g.keys[len(g.keys)-1].name),
		pick(g, "when", "DEFERRED", "IMMEDIATE"))
}

// addGuarded puts a step inside a savepoint, so that the transaction survives its failure.
func (g *generator) addGuarded(s step) {
	g.add(query("SAVEPOINT s"), s, pick(g, "then", leaveSavepoint, leaveSavepoint, query("ROLLBACK TO s")))
}

var leaveSavepoint = step{text: "RELEASE s, or ROLLBACK TO s if that fails", run: func(r *harness.Run) {
	if r.Query("RELEASE s").Errors() != nil {
		r.Query("ROLLBACK TO s")
	}
}}

// drawEnd ends a transaction block, most often by one of the many ways to commit.
func (g *generator) drawEnd() {
	g.inTransaction = false
	if !g.chance("unusual end", 2) {
		g.add(query(pick(g, "end", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK")))
		return
	}
	queries := func(sql ...string) step { return step{text: fmt.Sprintf("%q", sql), run: harness.Query(sql...)} }
	g.add(pick(g, "commit",
		query("/* ; */ ;eNd WORK;"),
		query("COMMIT AND CHAIN"),
		query("COMMIT; SELECT 1"),
		query("SELECT 'é;'; COMMIT; SELECT 1/0"),
		query("SET CONSTRAINTS ALL IMMEDIATE; COMMIT"),
		queries("DO 'BEGIN SET CONSTRAINTS ALL IMMEDIATE; END'", "COMMIT"),
		queries("CLOSE ALL", "COMMIT"),
		queries("SET LOCAL ROLE inserter", "COMMIT"),
		queries("SET LOCAL search_path = pg_catalog", "COMMIT"),
		// A server that allows no prepared transactions still checks the keys first.
		queries("PREPARE TRANSACTION 'generated'", "COMMIT PREPARED 'generated'"),
		step{text: "COMMIT and SELECT 1 under one Sync", run: harness.Synced(append(harness.Statement("COMMIT"), harness.Statement("SELECT 1")...)...)},
		step{text: "SELECT 1, COMMIT and SELECT 2 without waiting", run: harness.Steps(
			harness.Send(harness.Q("SELECT 1"), harness.Q("COMMIT"), harness.Q("SELECT 2")), harness.Await(harness.Ready, harness.Ready, harness.Ready))},
		step{text: "COMMIT from a portal that was bound earlier", run: harness.Steps(
			harness.Synced(harness.Parse("", "COMMIT"), &pgproto3.Bind{DestinationPortal: "end"}), harness.Synced(&pgproto3.Execute{Portal: "end"}))},
	), query("ROLLBACK"))
}

// drawChildrenFirst loads rows whose parents come later, if at all, as deferred keys allow.
func (g *generator) drawChildrenFirst() {
	g.mark("children first")
	g.inTransaction, g.childrenFirst = true, true
	g.add(query("BEGIN; SET CONSTRAINTS ALL DEFERRED"))
	for range g.between("loads", 1, 2) {
		if g.chance("guarded", 3) {
			g.addGuarded(g.drawLoad())
		} else {
			g.add(g.drawLoad())
		}
	}
	g.childrenFirst = false
	switch pick(g, "meanwhile", "", "bystander", "early check", "rows mended", "ddl") {
	case "bystander":
		g.add(query(g.drawBystander()))
	case "early check":
		g.addGuarded(query(g.drawSetConstraints()))
	case "rows mended":
		g.add(query(pick(g, "key", g.keys...).deleteChildren("c", lateKey)))
	case "ddl":
		g.addGuarded(query(g.drawDDL()))
	}
	checkIsUndone := g.chance("parents and their check are rolled back", 6)
	if checkIsUndone {
		g.add(query("SAVEPOINT parents"))
	}
	for _, key := range g.keys {
		if !g.chance("parent never comes", 5) {
			g.add(query(g.insertLateParent(key)))
		}
	}
	if checkIsUndone {
		g.add(query("SET CONSTRAINTS ALL IMMEDIATE"), query("ROLLBACK TO parents"))
	}
	g.drawEnd()
}

// insertLateParent has the parent removed after the episode, so that the next finds it missing again.
func (g *generator) insertLateParent(key foreignKey) string {
	g.afterwards = append(g.afterwards, aside(g.purge(key, lateKey)))
	return key.insertParents(lateKey, lateKey)
}

// drawImplicitTransaction has a load and its parents share a transaction that no COMMIT ends.
func (g *generator) drawImplicitTransaction() {
	g.mark("implicit transaction")
	g.childrenFirst = g.chance("children first", 2)
	load := g.drawInsert()
	g.childrenFirst = false
	var rest []harness.Message
	text := "with no Sync between:\n" + load.String()
	for _, key := range g.keys {
		if !g.chance("parent never comes", 4) {
			sql := g.insertLateParent(key)
			rest, text = append(rest, harness.Statement(sql)...), text+";\n"+sql
		}
	}
	run := harness.Synced(slices.Concat(harness.Statement(load.sql, load.params...), rest)...)
	if g.chance("flushed", 2) {
		text, run = "flushed, "+text, harness.Steps(harness.Flushed(harness.CommandComplete, harness.Statement(load.sql, load.params...)...), harness.Synced(rest...))
	}
	g.add(step{load: true, text: text, run: run})
}

// drawFreeze empties the table first, as FREEZE demands.
func (g *generator) drawFreeze() {
	g.inTransaction = true
	g.add(query("BEGIN"), query("TRUNCATE c"))
	if g.chance("earlier load", 4) {
		g.add(g.drawLoad())
	}
	g.add(g.drawCopy(true))
	g.drawEnd()
}

// drawMixedScript sends loads, transaction control and other statements as one Query.
func (g *generator) drawMixedScript() {
	g.mark("script")
	g.literalsOnly = true
	script := []statement{{sql: pick(g, "opening", "BEGIN", "BEGIN", "SELECT 'é'", "BEGIN; SET CONSTRAINTS ALL DEFERRED", "DELETE FROM c WHERE id % 2 = 0")}}
	for range g.between("parts", 1, 3) {
		script = append(script, g.drawInsert())
		switch pick(g, "then", "", "bystander", "constraints", "control") {
		case "bystander":
			script = append(script, statement{sql: g.drawBystander()})
		case "constraints":
			script = append(script, statement{sql: g.drawSetConstraints()})
		case "control":
			script = append(script, statement{sql: pick(g, "control", "COMMIT", "COMMIT; BEGIN", "ROLLBACK", "SAVEPOINT s", "BEGIN", "COMMIT AND CHAIN")})
		}
	}
	g.literalsOnly = false
	s := query(lines(append(script, statement{sql: pick(g, "closing", "COMMIT", "COMMIT", "COMMIT", "", "SELECT nowhere", "no such syntax")})))
	s.load, s.pipeline = true, true
	g.add(s, query("COMMIT"))
}
