package generative

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

// drawBatches sends INSERT … VALUES batches in one transaction block, as an ORM does. The switch
// may stay off from one to the next, so every kind of message comes between two.
func (g *generator) drawBatches() {
	g.inTransaction = true
	g.add(query(pick(g, "begin", "BEGIN", "BEGIN", "BEGIN; SAVEPOINT run", "BEGIN; SET CONSTRAINTS ALL DEFERRED")))
	next := g.drawBatchStyle()
	shortest := 1
	if g.minRows == onlyRuns {
		shortest = 3 // or the proxy learns that standing does not pay
	}
	for range g.between("stretches", 1, 3) {
		for range g.between("batches", shortest, shortest+2) {
			g.add(next(), restartIfFailed)
		}
		if g.drawInterlude(); !g.chance("goes on after a failure", 4) {
			g.add(restartIfFailed)
		}
	}
	for range g.between("last batches", 1, 2) {
		g.add(next())
	}
	g.drawEnd()
}

// restartIfFailed sends nothing while the transaction is sound, so it does not interrupt a run.
var restartIfFailed = step{text: "if the transaction has failed: ROLLBACK AND CHAIN", run: func(r *harness.Run) {
	if ready := r.Replies.OfType(harness.Ready); ready[len(ready)-1].Text == `ReadyForQuery "E"` {
		r.Query("ROLLBACK AND CHAIN")
	}
}}

// drawBatchStyle returns a source of batches that are alike, but for their rows and perhaps their table.
func (g *generator) drawBatchStyle() func() step {
	style := pick(g, "style", "simple", "unnamed", "cached", "pipeline", "any")
	twoTables, returning := g.chance("two tables", 2), pick(g, "returning", "", "", " RETURNING id")
	conflict := pick(g, "conflict", "", "", "", " ON CONFLICT DO NOTHING")
	sizes := []int{3, 3, 3, 1, 5}
	if g.minRows == onlyRuns {
		sizes = []int{16, 16, 16, 17, 2} // the proxy starts no run with fewer than 16
	}
	return func() step {
		g.markLoad("run of batches")
		mostFlaws := 0
		if g.chance("flawed", 5) {
			mostFlaws = 1
		}
		table := "c"
		b, padded := g.pad(g.drawSoManyRows(pick(g, "rows", sizes...), false, mostFlaws), batchPadding)
		if twoTables && !padded && g.chance("other table", 2) {
			table, b = g.declareSibling(), b.only(append([]column{g.columns[0]}, g.keys[0].columns...))
		}
		insert := func(s statement) statement {
			s.sql = fmt.Sprintf("INSERT INTO %s (%s) %s%s%s", table, names(b.columns), s.sql, conflict, returning)
			return s
		}
		switch style {
		case "simple":
			return g.send(style, insert(literalValues(b)))
		case "any":
			return g.drawProtocol(insert(boundValues(b, false)))
		case "pipeline":
			var run []statement
			for _, one := range b.each() {
				run = append(run, insert(boundValues(one, false)))
			}
			return g.sendPipeline(run, true, 0)
		}
		return g.send(style, insert(boundValues(b, false)))
	}
}

// declareSibling adds a second child of the first key's parent, and returns its name.
func (g *generator) declareSibling() string {
	if key := g.keys[0]; !g.hasSibling {
		g.hasSibling = true
		g.declare("CREATE TABLE d (id int, %s); GRANT ALL ON d TO PUBLIC", list(key.columns, func(c column) string { return c.name + " " + c.child }))
		g.declare("ALTER TABLE d %s", key.addConstraint())
	}
	return "d"
}

func (g *generator) drawInterlude() {
	const currentSetting = 2077
	key := g.keys[0]
	switch pick(g, "interlude", "query", "query", "extended", "parent goes", "savepoint", "function call", "error", "cancel", "protocol", "load", "ddl", "other connection") {
	case "query":
		g.add(query(g.drawWitness()))
	case "extended":
		sql := g.drawWitness()
		g.add(step{text: "extended: " + sql, run: harness.Extended(sql)})
	case "parent goes": // with its children, so that only a later batch can fail
		g.suspectSeveral()
		g.add(query(g.purge(key, presentKeys)))
		g.afterwards = append(g.afterwards, aside(key.insertParents(presentKeys, presentKeys)))
	case "savepoint":
		g.add(query(pick(g, "savepoint", "SAVEPOINT run", "SAVEPOINT run", "ROLLBACK TO run", "RELEASE run", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN")))
	case "function call":
		call := &pgproto3.FunctionCall{Function: currentSetting, Arguments: [][]byte{[]byte("session_replication_role")}}
		g.add(step{text: "FunctionCall of current_setting", run: harness.Steps(harness.Send(call), harness.Await(harness.Ready))})
	case "error":
		if failing := query(pick(g, "error", "SELECT 1/0", "INSERT INTO c (id) VALUES (NULL)", "INSERT INTO c VALUES (")); g.chance("unguarded", 3) {
			g.add(failing, query("ROLLBACK TO run"))
		} else {
			g.addGuarded(failing)
		}
	case "cancel":
		g.add(pick(g, "cancel", cancelledSleep, step{text: "a cancel while idle", run: harness.Cancel()}))
	case "protocol":
		g.add(pick(g, "message",
			step{text: "a lone Sync", run: harness.Synced()},
			step{text: "an empty Query", run: harness.Query("")},
			step{text: "a pause", run: func(*harness.Run) { time.Sleep(60 * time.Millisecond) }},
			step{text: "Parse, Describe and Close", run: harness.Synced(harness.Parse("", "INSERT INTO canary VALUES ($1)"),
				harness.DescribeStatement(""), &pgproto3.Close{ObjectType: 'S'})}))
	case "load":
		g.addGuarded(g.drawLoad())
	case "ddl":
		g.addGuarded(query(g.drawDDL()))
	case "other connection":
		g.add(step{text: "on another connection: which parents are not locked", run: func(r *harness.Run) {
			sql := fmt.Sprintf("SET LOCAL lock_timeout = 200; SELECT count(*) FROM (SELECT FROM %s FOR UPDATE SKIP LOCKED) _", key.parent)
			r.Replies = slices.Concat(r.Replies, r.Aside().Query(sql).OfType(harness.DataRow))
		}})
	}
}

// drawWitness returns a statement that gives another result while the switch is off.
func (g *generator) drawWitness() string {
	return pick(g, "witness", "INSERT INTO canary VALUES (0)", "INSERT INTO canary VALUES (0), (1)", "SHOW session_replication_role",
		"SELECT poke()", g.drawSetConstraints(), g.drawBystander())
}

var cancelledSleep = step{text: "a sleep, cancelled inside a savepoint", run: func(r *harness.Run) {
	if r.Query("SAVEPOINT s").Errors() != nil {
		return
	}
	r.Send(harness.Q("SELECT pg_sleep(60)"))
	harness.Eventually(r.T, "the sleep to begin", func() bool {
		return r.Aside().MustQuery("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND "+r.Backend()).Rows() != nil
	})
	r.Cancel()
	r.Await(harness.Ready)
	r.Query("ROLLBACK TO s")
}}
