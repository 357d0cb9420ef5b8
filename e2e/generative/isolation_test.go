package generative

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
)

const serializationFailure = "40001"

// drawBegin opens a transaction at any isolation level.
func (g *generator) drawBegin() string {
	level := pick(g, "isolation", "", "", "", "REPEATABLE READ", "SERIALIZABLE")
	if level == "" {
		return "BEGIN"
	}
	g.mark(level)
	return "BEGIN ISOLATION LEVEL " + level
}

// mayConflict reports a move whose replies may differ above READ COMMITTED: either it fails on both
// sides, and on one for a conflict, or the proxy fails it for DDL that its snapshot hides.
func (sc schedule) mayConflict(at int, direct, proxied harness.Replies) bool {
	sameCodes := slices.Equal(direct.Errors(), proxied.Errors())
	conflicts := slices.Contains(slices.Concat(direct.Errors(), proxied.Errors()), serializationFailure)
	m, earlier := sc.moves[at], sc.moves[:at]
	if conflicts && len(direct.Errors()) > 0 && len(proxied.Errors()) > 0 && (sameCodes && m.pipeline || !sameCodes && m.severalFaults) {
		return true
	}
	rulesChanged := func(r harness.Reply) bool {
		return r.Type == harness.Error && r.Fields.Code == serializationFailure && strings.HasPrefix(r.Fields.Message, "pgsluice:")
	}
	isolates := func(e move) bool { return e.connection == m.connection && strings.Contains(e.text, "ISOLATION LEVEL") }
	return slices.ContainsFunc(proxied, rulesChanged) && slices.ContainsFunc(earlier, isolates) && slices.ContainsFunc(earlier, func(e move) bool { return e.ddl })
}

// Equal predicate locks mean that every schedule ends alike, whatever the other transactions do.
func TestSerializableLoadsTakeEqualLocks(t *testing.T) {
	const (
		tables = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 9000);
			CREATE TABLE q (id numeric PRIMARY KEY); INSERT INTO q SELECT id FROM p ORDER BY id % 7, id; ANALYZE p, q; CREATE TABLE c (a int, b int, c int)`
		locks = `SELECT relation::regclass::text, page, tuple FROM pg_locks WHERE mode = 'SIReadLock'
			AND virtualtransaction = (SELECT virtualxid FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'virtualxid') ORDER BY 1, 2, 3`
	)
	var cases, accelerated int
	check(t, 3, *soak/20, func(tb rapidTB) {
		setup, rt := tables, tb.t
		for _, column := range rapid.Permutation([]string{"a", "b", "c"}).Draw(rt, "keys") {
			setup += fmt.Sprintf("; ALTER TABLE c ADD FOREIGN KEY (%s) REFERENCES %s", column, oneOf(rt, "p", "q"))
		}
		var script []string
		for range 8 {
			script = append(script, "BEGIN ISOLATION LEVEL SERIALIZABLE")
			for range 2 {
				var values []string
				for range 3 { // in steps through the parents, with NULLs, and perhaps a miss
					values = append(values, fmt.Sprintf("CASE n WHEN %d THEN 0 WHEN %d THEN NULL ELSE n * %s %% 9000 + 1 END",
						rapid.IntRange(1, 200).Draw(rt, "miss"), rowID(rt), oneOf(rt, "0", "1", "75", "226", "449", "3001")))
				}
				script = append(script, "SAVEPOINT s", fmt.Sprintf("INSERT INTO c SELECT %s FROM generate_series(1, %d) n", strings.Join(values, ", "), 3*rowID(rt)), "ROLLBACK TO s", locks)
			}
			script = append(script, "COMMIT")
		}
		c := harness.Case{Setup: setup, Script: harness.Query(script...)}
		direct, proxied := harness.RunDirect(tb, c), harness.RunProxied(tb, c)
		if d := harness.Diff(direct.Replies.Errors(), proxied.Replies.Errors()) + harness.Diff(direct.Replies.Rows(), proxied.Replies.Rows()); d != "" {
			tb.Fatalf("%s\n%s\ndiffers %s", setup, strings.Join(script, ";\n"), d)
		}
		if cases++; proxied.Checks.Lookups > 0 {
			accelerated++
		}
	})
	if t.Logf("%d of %d cases were accelerated", accelerated, cases); accelerated == 0 && harness.Stack() != harness.TimescaleDB {
		t.Error("equal locks prove nothing")
	}
}
