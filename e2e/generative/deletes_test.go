package generative

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/rewrite"
)

const (
	graphRows       = 12
	deletesPerGraph = 8
)

// graph is random tables with random keys among them, and deletes that each start from the same rows.
type graph struct {
	Setup, Refill []string
	User          string
	Deletes       []purge

	tables []string
}

// purge is one DELETE. Held is done by another transaction, which commits once the DELETE has ended or waits, just after Meanwhile.
type purge struct {
	SQL               string
	Prepared, InBlock bool
	Held, Meanwhile   []string
}

var graphs = rapid.Custom(func(t *rapid.T) *graph {
	g := &graph{Setup: []string{`CREATE TABLE log (what text);
		CREATE FUNCTION note() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.log VALUES (concat_ws(' ', TG_TABLE_NAME, TG_OP, TG_LEVEL)); RETURN COALESCE(NEW, OLD); END $$`}}
	for i := range rapid.IntRange(2, 5).Draw(t, "tables") {
		g.tables = append(g.tables, fmt.Sprint("t", i))
		g.drawTable(t, g.tables[i])
	}
	g.Setup = append(g.Setup, "GRANT ALL ON ALL TABLES IN SCHEMA public TO purger",
		rewrite.SwitchSQL+"GRANT USAGE ON SCHEMA pgsluice TO purger; GRANT EXECUTE ON FUNCTION pgsluice.set_replication_role(text) TO purger")
	if rarely(t, 2) {
		g.User = "purger"
	}
	for i, table := range g.tables {
		for _, column := range []string{"a", "b", "c"}[:rapid.IntRange(min(i, 1), 3).Draw(t, "keys")] {
			g.drawKey(t, i, column)
		}
		g.drawHazard(t, table)
	}
	for range deletesPerGraph {
		g.Deletes = append(g.Deletes, g.drawDelete(t))
	}
	return g
})

// rarely is true about once in n draws. rapid favours small numbers, so it does not ask for a 0.
func rarely(t *rapid.T, n int) bool {
	return (rapid.Uint64().Draw(t, "chance")*0x9E3779B97F4A7C15>>32)%uint64(n) == 1
}

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func rowID(t *rapid.T) int { return rapid.IntRange(1, graphRows).Draw(t, "id") }

func (g *graph) drawTable(t *rapid.T, name string) {
	create := "CREATE TABLE {t} (id int PRIMARY KEY, zone text DEFAULT 'z', a int, b bigint, c int, UNIQUE (zone, id))"
	if rarely(t, 5) {
		create += " PARTITION BY RANGE (id); CREATE TABLE {t}_low PARTITION OF {t} FOR VALUES FROM (0) TO (5); CREATE TABLE {t}_high PARTITION OF {t} DEFAULT"
	}
	g.Setup = append(g.Setup, strings.ReplaceAll(create, "{t}", name))
	var rows []string
	for id := range graphRows {
		value := func() string { return oneOf(t, fmt.Sprint(rowID(t)), "NULL") }
		rows = append(rows, fmt.Sprintf("(%d, 'z', %s, %s, %s)", id+1, value(), value(), value()))
	}
	g.Refill = append(g.Refill, "DELETE FROM "+name, "INSERT INTO "+name+" VALUES "+strings.Join(rows, ", "))
}

func (g *graph) drawKey(t *rapid.T, child int, column string) {
	table, parent := g.tables[child], g.tables[rapid.IntRange(0, max(child-1, 0)).Draw(t, "parent")]
	if rarely(t, 5) {
		parent = oneOf(t, g.tables...)
	}
	action := oneOf(t, "CASCADE", "CASCADE", "SET NULL", "CASCADE", "SET NULL")
	if rarely(t, 5) {
		action = oneOf(t, "NO ACTION", "RESTRICT", "SET DEFAULT")
		g.Refill = append(g.Refill, fmt.Sprintf("UPDATE %s SET %s = NULL WHERE id > 2", table, column))
	}
	key := fmt.Sprintf("(%s) REFERENCES %s", column, parent)
	if rarely(t, 5) {
		if key = fmt.Sprintf("(zone, %s) REFERENCES %s (zone, id)", column, parent); action == "SET NULL" && oneOf(t, "some", "all") == "some" {
			action += " {since 15}(" + column + "){end}"
		}
	}
	g.Setup = append(g.Setup, fmt.Sprintf("ALTER TABLE %s ADD FOREIGN KEY %s ON DELETE %s %s", table, key, action, oneOf(t, "", "", "DEFERRABLE", "INITIALLY DEFERRED")))
	if rarely(t, 2) {
		g.Setup = append(g.Setup, fmt.Sprintf("CREATE INDEX ON %s (%s)", table, column))
	}
}

func (g *graph) drawHazard(t *rapid.T, table string) {
	if !rarely(t, 4) {
		return
	}
	hazard := oneOf(t,
		"CREATE TRIGGER t AFTER DELETE ON {t} FOR EACH ROW EXECUTE FUNCTION note()",
		"CREATE TRIGGER t AFTER UPDATE ON {t} FOR EACH ROW EXECUTE FUNCTION note()",
		"CREATE TRIGGER t BEFORE DELETE OR UPDATE ON {t} FOR EACH STATEMENT EXECUTE FUNCTION note()",
		"CREATE RULE r AS ON DELETE TO {t} DO ALSO INSERT INTO log VALUES ('rule')",
		"ALTER TABLE {t} ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON {t} USING (id % 2 = 0)",
		"REVOKE DELETE, UPDATE ON {t} FROM purger",
		"REVOKE SELECT ON {t} FROM purger",
		"ALTER TABLE {t} ADD kept bool CHECK (NOT kept OR a IS NOT NULL)",
		"ALTER TABLE {t} ADD FOREIGN KEY (a) REFERENCES t0 ON DELETE SET NULL")
	if strings.Contains(hazard, "kept") {
		g.Refill = append(g.Refill, "UPDATE "+table+" SET kept = id > 8 AND a IS NOT NULL")
	}
	g.Setup = append(g.Setup, strings.ReplaceAll(hazard, "{t}", table))
}

func (g *graph) drawDelete(t *rapid.T) purge {
	from := rowID(t)
	p := purge{
		SQL:      fmt.Sprintf("DELETE FROM %s WHERE id BETWEEN %d AND %d%s", oneOf(t, g.tables[:len(g.tables)-1]...), from, from+rowID(t)/2, oneOf(t, "", " RETURNING id")),
		Prepared: rarely(t, 2), InBlock: rarely(t, 2),
	}
	if !rarely(t, 2) {
		return p
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "held") {
		table, column := oneOf(t, g.tables...), oneOf(t, "a", "b", "c")
		p.Held = append(p.Held, oneOf(t,
			fmt.Sprintf("INSERT INTO %s (id, %s) VALUES (%d, %d)", table, column, 100+i, rowID(t)),
			fmt.Sprintf("UPDATE %s SET %s = %d WHERE id = %d", table, column, rowID(t), rowID(t)),
			fmt.Sprintf("PERFORM FROM %s WHERE id > %d FOR KEY SHARE", table, rowID(t))))
	}
	if rarely(t, 3) { // it gives up at once if the DELETE has come to that table
		p.Meanwhile = []string{fmt.Sprintf("SET LOCAL lock_timeout = 1; CREATE TABLE late (id int REFERENCES %s ON DELETE CASCADE); INSERT INTO late SELECT id FROM %[1]s", oneOf(t, g.tables...))}
	}
	return p
}

// attempt runs each statement so that a failure leaves the transaction alive.
func attempt(c *harness.Client, statements []string) {
	for _, sql := range statements {
		c.MustQuery("DO $$ BEGIN " + sql + "; EXCEPTION WHEN OTHERS THEN END $$")
	}
}

// purged is what one side showed of a purge.
type purged struct {
	replies harness.Replies
	rows    []string
	orphans string
	waited  bool
	checks  harness.Checks
}

const orphansSQL = `SELECT coalesce(sum((xpath('//n/text()', query_to_xml(format('SELECT count(*) AS n FROM %s c WHERE (%s) IS NOT NULL AND (%2$s) NOT IN (SELECT %s FROM %s)',
		conrelid::regclass, (SELECT string_agg(attname, ',' ORDER BY n) FROM unnest(conkey) WITH ORDINALITY k(k, n) JOIN pg_attribute ON attrelid = conrelid AND attnum = k),
		CASE cardinality(conkey) WHEN 1 THEN 'id' ELSE 'zone, id' END, confrelid::regclass), false, false, '')))[1]::text::int), 0)
	FROM pg_constraint WHERE contype = 'f' AND conparentid = 0`

func (g *graph) play(tb testing.TB, run runner) (all []purged) {
	setup := strings.NewReplacer("{since 15}", "/*", "{end}", "*/")
	if testdb.Server(tb).Major >= 15 {
		setup = strings.NewReplacer("{since 15}", "", "{end}", "")
	}
	everything := "SELECT what FROM log"
	for _, table := range g.tables {
		everything += " UNION ALL SELECT '" + table + "' || t::text FROM " + table + " t"
	}
	run(tb, harness.Case{Setup: setup.Replace(strings.Join(g.Setup, ";\n")), User: g.User, Script: func(r *harness.Run) {
		for _, p := range g.Deletes {
			r.Aside().MustQuery("DROP TABLE IF EXISTS late; SET session_replication_role = replica; DELETE FROM log;" + strings.Join(g.Refill, ";") + "; RESET session_replication_role")
			result := p.play(r)
			result.checks = harness.TakeChecks(tb, r.DB)
			result.rows, result.orphans = r.Aside().MustQuery(everything+" ORDER BY 1").Rows(), r.Aside().MustQuery(orphansSQL).Rows()[0]
			all = append(all, result)
		}
	}})
	return all
}

func (p purge) play(r *harness.Run) (result purged) {
	script := harness.Query(p.SQL)
	if p.Prepared {
		script = harness.Extended(p.SQL)
	}
	if p.InBlock {
		script = harness.Steps(harness.Query("BEGIN"), script, harness.Query("COMMIT"))
	}
	r.Aside().MustQuery("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")
	attempt(r.Aside(), p.Held)
	done := make(chan struct{})
	go func() {
		defer close(done)
		result.replies = r.Run(script)
	}()
	const blocksSQL = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))"
	waits, ended := false, false
	for !waits && !ended {
		select {
		case <-done:
			ended = true
		case <-time.After(5 * time.Millisecond):
			waits = p.Held != nil && r.Aside().MustQuery(blocksSQL).Rows()[0] == "t"
		}
	}
	attempt(r.Aside(), p.Meanwhile)
	r.Aside().MustQuery("COMMIT")
	<-done
	result.waited = waits
	return result
}

// fault returns how the proxy's side is worse than the manual allows, or "".
func (direct purged) fault(proxied purged) string {
	errors := direct.replies.OfType(harness.Error)
	switch {
	case proxied.orphans != "0":
		return proxied.orphans + " orphans were committed"
	case len(errors) > 0 && len(proxied.replies.Errors()) == 0 && strings.HasPrefix(errors[0].Fields.Message, "insert or update"):
		return "" // Postgres refuses only a passing state: a row that SET NULL updates twice
	case len(errors) > 0 && direct.waited != proxied.waited:
		return "" // in Postgres's order the error came before the locked row, or after it
	case proxied.waited && !direct.waited:
		return "it waits for a lock only through the proxy"
	}
	// A second run may find the rows in another order, and so another of several faults.
	s := step{anyOrder: true, severalFaults: direct.waited}
	return difference(s, direct.replies, proxied.replies) + harness.Diff(direct.rows, proxied.rows)
}

func TestDeletesEqualDirect(t *testing.T) {
	// Before 15 the role has only the switch function.
	if testdb.Server(t).Major >= 15 {
		harness.Role(t, "purger", "GRANT SET ON PARAMETER session_replication_role TO purger")
	}
	harness.Role(t, "purger")
	var deletes, accelerated, yielded, waited int
	check(t, 12, *soak/3, func(tb rapidTB) {
		g := graphs.Draw(tb.t, "graph")
		direct, proxied := g.play(tb, harness.RunDirect), g.play(tb, harness.RunProxied)
		for i, p := range proxied {
			if fault := direct[i].fault(p); fault != "" {
				tb.Fatalf("%+v: %s", g.Deletes[i], fault)
			}
			deletes++
			switch {
			case p.checks.Lookups > 0 && p.checks.Native >= direct[i].checks.Native:
				yielded++
			case p.checks.Lookups > 0 && p.waited:
				waited++
				fallthrough
			case p.checks.Lookups > 0:
				accelerated++
			}
		}
	})
	t.Logf("%d deletes: %d accelerated, %d of them after a wait; %d left to Postgres after a step", deletes, accelerated, waited, yielded)
	if slices.Contains([]int{waited, yielded}, 0) || accelerated < deletes/8 {
		t.Error("too few deletes were accelerated, undone or made to wait for equal results to prove much")
	}
}
