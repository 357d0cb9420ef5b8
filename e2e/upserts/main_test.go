// Package upserts compares upserts into partitioned tables through the proxy
// with a direct connection.
//
// The tests run one at a time: a flood of DDL in any database can overflow the
// server's invalidation queue, which rightly fails every guard.
package upserts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestMain(m *testing.M) { MainWithQuickLogins(m) }

// eager makes the proxy look at a statement from its first execution.
var eager = []string{"--min-upserts", "1"}

// tree is r > m > l1, l2 and r > l3. It has no leaf for 150 to 199 or from 300.
var tree = `
	CREATE TABLE r (i int CONSTRAINT top PRIMARY KEY, n int NOT NULL DEFAULT 0 CHECK (n < 1000), s text DEFAULT 'root') PARTITION BY RANGE (i);
	CREATE TABLE m PARTITION OF r FOR VALUES FROM (0) TO (200) PARTITION BY RANGE (i);
	CREATE TABLE l1 PARTITION OF m FOR VALUES FROM (0) TO (100) ` + quiet + `;
	CREATE TABLE l2 PARTITION OF m FOR VALUES FROM (100) TO (150) ` + quiet + `;
	CREATE TABLE l3 PARTITION OF r FOR VALUES FROM (200) TO (300) ` + quiet + `;` + manyIndexes("r", "n")

// quiet keeps autovacuum's ANALYZE from failing a guard at a moment of its own choosing.
const quiet = "WITH (autovacuum_enabled = off)"

// manyIndexes makes routing pay, even on one level and inside BEGIN.
func manyIndexes(table, column string) string {
	return strings.Repeat(fmt.Sprintf("CREATE INDEX ON %s (%s);", table, column), 9)
}

const counter = "INSERT INTO r (i) VALUES ($1) ON CONFLICT (i) DO UPDATE SET n = r.n + 1 RETURNING *, tableoid::regclass"

// compare runs differential cases, by default on tree with an eager proxy.
func compare(t *testing.T, cases ...Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			if !strings.Contains(c.Setup, "CREATE TABLE r ") {
				c.Setup = tree + c.Setup
			}
			c.Flags = slices.Concat(eager, c.Flags)
			Compare(t, c)
		})
	}
}

// prepare makes sql the statement "u" that the other steps run.
func prepare(sql string, types ...uint32) Step {
	return Synced(&pgproto3.Close{ObjectType: 'S', Name: "u"}, Parse("u", sql, types...))
}

func execution(params ...any) []Message {
	return []Message{Bind("u", params...), DescribePortal(), Execute()}
}

func upsert(params ...any) Step { return Synced(execution(params...)...) }

// start sends an execution and leaves its replies for Await.
func start(params ...any) Step { return Send(append(execution(params...), &pgproto3.Sync{})...) }

func times(n int, step Step) Step { return Steps(slices.Repeat([]Step{step}, n)...) }

// warm runs the statement often enough for the proxy to decide on it, and checks that it is then routed.
func warm(params ...any) Step { return Steps(times(5, upsert(params...)), toLeaf(params...)) }

// rewarm is warm for a statement on which the proxy may have backed off.
func rewarm(params ...any) Step { return Steps(times(50, upsert(params...)), toLeaf(params...)) }

// staysCold is warm for a statement that must not be routed.
func staysCold(params ...any) Step { return times(6, toRoot(params...)) }

func toLeaf(params ...any) Step { return Steps(upsert(params...), wasRouted(true)) }

func toRoot(params ...any) Step { return Steps(upsert(params...), wasRouted(false)) }

// wasRouted asks the server which statement the backend ran last.
func wasRouted(want bool) Step {
	return func(r *Run) {
		if r.Proxy == nil {
			return
		}
		last := r.Aside().MustQuery(fmt.Sprintf("SELECT pg_stat_clear_snapshot(); SELECT query FROM pg_stat_activity WHERE pid = %d", r.PID)).Rows()[1]
		if strings.Contains(last, "WITH pgsluice_guard") != want {
			r.T.Errorf("after %d replies, want routed = %t; the server last ran: %s", len(r.Replies), want, last)
		}
	}
}

// guardFailures demands that the server logs this many failed guards during the steps.
func guardFailures(want int, steps ...Step) Step {
	return func(r *Run) {
		count := func() int { return strings.Count(r.DB.Server.Log(), "range lower bound must be less than") }
		before := count()
		Steps(steps...)(r)
		if got := count() - before; r.Proxy != nil && got != want {
			r.T.Errorf("%d guards failed, want %d", got, want)
		}
	}
}

func repeated(code string, n int) string { return strings.TrimSpace(strings.Repeat(code+" ", n)) }
