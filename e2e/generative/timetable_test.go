package generative

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
)

const connections = 3

// move is a step of one connection.
type move struct {
	step
	connection int
}

// schedule interleaves a transaction or two of each connection. All start from a like state, since
// the sides may part once a connection has had to wait.
type schedule struct {
	seed  string // the children that are there beforehand
	moves []move
	reset []string
}

// timetable is a schema and the schedules that run on it.
type timetable struct {
	*scenario
	schedules []schedule
}

func (t *timetable) GoString() string {
	var b strings.Builder
	b.WriteString(t.scenario.GoString())
	for i, s := range t.schedules {
		fmt.Fprintf(&b, "schedule %d, after %s\n", i, s.seed)
		for j, m := range s.moves {
			fmt.Fprintf(&b, "move %d, connection %d: %s\n", j, m.connection, m.text)
		}
	}
	return b.String()
}

var timetables = rapid.Custom(func(t *rapid.T) *timetable {
	const mostSchedules = 12
	g := newGenerator(t)
	g.concurrent = true
	g.drawSchema()
	result := &timetable{scenario: &g.scenario}
	g.repeat(mostSchedules, func() { result.schedules = append(result.schedules, g.drawSchedule()) })
	return result
})

func (g *generator) drawSchedule() schedule {
	b := g.drawRows(false, 0)
	s := schedule{seed: fmt.Sprintf("INSERT INTO c (%s) %s", names(b.columns), literalValues(b).sql)}
	var scripts [connections][]step
	for i := range scripts {
		if i == 0 {
			g.drawLoader()
		} else {
			g.drawNeighbour(b)
		}
		scripts[i], g.steps = g.steps, nil
	}
	for {
		var waiting []int // once for each step that is left, so that the scripts end at about the same time
		for i, script := range scripts {
			waiting = append(waiting, slices.Repeat([]int{i}, len(script))...)
		}
		if waiting == nil {
			break
		}
		i := pick(g, "next connection", waiting...)
		m := move{scripts[i][0], i}
		m.severalFaults, m.eitherEnd = g.suspects > 1, g.parentsGo
		s.moves, scripts[i] = append(s.moves, m), scripts[i][1:]
	}
	s.reset, g.undoAll = append([]string{"DELETE FROM c"}, g.undoAll...), nil
	if g.hasSibling {
		s.reset = append(s.reset, "DELETE FROM d")
	}
	for _, key := range g.keys {
		s.reset = append(s.reset, "DELETE FROM "+key.parent, key.insertParents(1, presentKeys))
	}
	g.endEpisode()
	return s
}

// drawLoader draws the first connection's script. Others can move in the midst of some of its loads.
func (g *generator) drawLoader() {
	if g.inTransaction = !g.chance("autocommit", 3); g.inTransaction {
		g.add(query(g.drawBegin() + pick(g, "and", "", "; SET CONSTRAINTS ALL DEFERRED", "; SELECT 1")))
	}
	for range g.between("loads", 1, 2) {
		switch pick(g, "load", "any", "any", "same keys", "open copy", "unsynced", "batches") {
		case "any":
			g.add(g.drawLoad())
		case "same keys":
			g.add(g.drawProtocol(g.drawRewrite()))
			g.steps[len(g.steps)-1].anyOrder = true
		case "open copy":
			b := g.drawRows(false, 1)
			sql, data := fmt.Sprintf("COPY c (%s) FROM STDIN", names(b.columns)), g.drawLines(b, "\t", textField)
			g.add(openCopy(sql), finishCopy(data))
		case "unsynced":
			s := g.drawInsert()
			g.add(step{text: "flushed: " + s.String(), run: harness.Flushed(harness.CommandComplete, harness.Statement(s.sql, s.params...)...)},
				step{text: "Sync", run: harness.Synced()})
		case "batches":
			next := g.drawBatchStyle()
			for range g.between("batches", 2, 4) {
				g.add(next())
			}
		}
		if !g.inTransaction {
			continue
		}
		switch pick(g, "then", "", "", "", "", "", "check early", "rows go", "undone load") {
		case "check early":
			g.addGuarded(query(g.drawSetConstraints()))
		case "rows go":
			g.add(query(g.keys[0].deleteChildren("c", g.between("parent", 1, presentKeys))))
		case "undone load":
			g.add(query("SAVEPOINT s"), g.drawProtocol(g.drawInsert()), query("ROLLBACK TO s"))
		}
	}
	if g.inTransaction {
		g.add(query(pick(g, "end", "COMMIT", "COMMIT", "SELECT 1; COMMIT", "ROLLBACK")))
	}
	g.add(query("ROLLBACK"))
	g.inTransaction = false
}

// drawNeighbour draws the script of a connection that locks, changes and defines things.
func (g *generator) drawNeighbour(seeded batch) {
	holds := g.chance("holds its locks", 2)
	if holds {
		g.add(query(g.drawBegin()))
	}
	for range g.between("actions", 1, 2) {
		key, n := pick(g, "key", g.keys...), g.between("parent", 1, presentKeys)
		child := pick(g, "child", seeded.rows...)[0].text
		sql, ddl := "", false
		switch pick(g, "action", "look", "lock", "lock", "parent", "child", "table", "ddl", "ddl") {
		case "look": // shows exactly which rows are locked
			sql = fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 FOR UPDATE SKIP LOCKED", names(key.columns), key.parent)
		case "lock":
			sql = fmt.Sprintf("SELECT FROM %s WHERE %s FOR %s", key.parent, key.is(n), pick(g, "strength", "UPDATE", "UPDATE", "UPDATE NOWAIT", "NO KEY UPDATE", "SHARE"))
		case "parent":
			g.suspectSeveral()
			g.parentsGo = true
			first := key.columns[0]
			sql = pick(g, "change", g.purge(key, n), key.deleteParent(n), key.insertParents(lateKey, lateKey),
				fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", key.parent, first.name, first.key(lateKey).literal(), key.is(n)),
				fmt.Sprintf("UPDATE %s SET %s = %[2]s WHERE %s", key.parent, first.name, key.is(n)))
		case "child":
			b := g.drawRows(false, 0)
			sql = pick(g, "change", "UPDATE c SET note = 'edited' WHERE id = "+child, "DELETE FROM c WHERE id = "+child,
				fmt.Sprintf("UPDATE c SET %s WHERE id = %s", list(key.columns, func(c column) string { return c.name + " = " + c.key(n).literal() }), child),
				"SELECT id FROM c ORDER BY 1 FOR UPDATE SKIP LOCKED", fmt.Sprintf("INSERT INTO c (%s) %s", names(b.columns), literalValues(b).sql))
		case "table":
			sql = fmt.Sprintf("SELECT 1; LOCK %s IN %s MODE", pick(g, "table", key.parent, key.parent, g.leaf()),
				pick(g, "mode", "SHARE", "EXCLUSIVE", "ACCESS EXCLUSIVE", "SHARE UPDATE EXCLUSIVE"))
		case "ddl":
			h := g.drawRoutineDDL(key)
			sql, g.undoAll, ddl = h.apply, append(g.undoAll, h.undo), true
		}
		g.add(query(sql))
		g.steps[len(g.steps)-1].ddl = ddl
	}
	if holds {
		g.add(query(pick(g, "end", "COMMIT", "COMMIT", "ROLLBACK")))
	}
}

// drawRoutineDDL returns DDL that cannot change how a stored row is treated, or that has to wait for the load.
func (g *generator) drawRoutineDDL(key foreignKey) hazard {
	p, first := key.parent, key.columns[0]
	return pick(g, "ddl",
		hazard{apply: "ALTER TABLE " + p + " ADD COLUMN added int", undo: "ALTER TABLE " + p + " DROP COLUMN added"},
		hazard{apply: fmt.Sprintf("ALTER TABLE %s ALTER %s SET DEFAULT %s", p, first.name, first.key(1).literal())},
		hazard{apply: "ALTER TABLE " + p + " REPLICA IDENTITY FULL", undo: "ALTER TABLE " + p + " REPLICA IDENTITY DEFAULT"},
		hazard{apply: fmt.Sprintf("CREATE INDEX extra ON %s (%s)", p, first.name), undo: "DROP INDEX extra"},
		hazard{apply: "ALTER TABLE " + p + " RENAME TO renamed; ALTER TABLE renamed RENAME TO " + p},
		hazard{apply: "ANALYZE " + pick(g, "table", p, "c")},
		hazard{apply: "GRANT SELECT ON " + pick(g, "table", p, "c") + " TO inserter"},
		hazard{apply: "GRANT EXECUTE ON FUNCTION tidy(text) TO inserter"},
		hazard{apply: "CREATE TYPE span AS RANGE (subtype = float8)", undo: "DROP TYPE span"},
		hazard{apply: fmt.Sprintf("CREATE TABLE cousin (LIKE %s, FOREIGN KEY (%s) REFERENCES %[1]s)", p, names(key.columns)), undo: "DROP TABLE cousin"},
		hazard{apply: "ALTER TABLE c ALTER note SET STATISTICS 50"},
		hazard{apply: "CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit()", undo: "DROP TRIGGER t ON c"},
		hazard{apply: fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT %s, %s", key.table, key.name, key.addConstraint())},
	)
}
