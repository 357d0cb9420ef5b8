package upserts

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// stressCycles can be raised for a longer run: go test -run Stress -args -cycles 200
var stressCycles = flag.Int("cycles", 4, "rounds of DDL in the stress test")

// writers upsert through the proxy until stopped, and count what was acknowledged.
type writers struct {
	attempts atomic.Int64
	stop     atomic.Bool
	running  sync.WaitGroup

	mu           sync.Mutex
	acknowledged map[int]int // by key
}

func (w *writers) start(t *testing.T, conn *pgx.Conn, seed uint64, inBlock bool) {
	const sql = "INSERT INTO r (i, hits) VALUES ($1, 1) ON CONFLICT (i) DO UPDATE SET hits = r.hits + 1"
	random := rand.New(rand.NewPCG(seed, 0))
	w.running.Go(func() {
		for !w.stop.Load() {
			key := []int{0, 100, 200}[random.IntN(3)] + random.IntN(50)
			var err error
			if inBlock {
				err = pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { _, err := tx.Exec(t.Context(), sql, key); return err })
			} else {
				_, err = conn.Exec(t.Context(), sql, key)
			}
			w.attempts.Add(1)
			var refusal *pgconn.PgError
			switch {
			case err == nil:
				w.mu.Lock()
				w.acknowledged[key]++
				w.mu.Unlock()
			case !errors.As(err, &refusal) || refusal.Code != "23514" || !strings.HasPrefix(refusal.Message, "no partition of relation"):
				t.Errorf("upsert of %d: %v", key, err)
				w.stop.Store(true)
			}
		}
	})
}

// progress lets the writers run long enough to be routed again.
func (w *writers) progress(t *testing.T) {
	t.Helper()
	goal := w.attempts.Load() + 120
	Eventually(t, "the writers", func() bool { return w.attempts.Load() >= goal || w.stop.Load() })
}

func TestStressWritersAgainstDirectDDL(t *testing.T) {
	db := testdb.New(t, tree, secondRoot, noisy, "ALTER TABLE r ADD hits int; ALTER TABLE r2 ADD hits int")
	proxy := SharedProxy(t, eager...)
	w := &writers{acknowledged: map[int]int{}}
	for i := range uint64(4) {
		w.start(t, testdb.Connect(t, db.URLVia(proxy.Addr)), i, i%2 == 1)
	}
	defer w.running.Wait()
	defer w.stop.Store(true)

	concurrently := ""
	if db.Server.Major >= 14 {
		concurrently = " CONCURRENTLY"
	}
	ddl := Dial(t, db.URL())
	for range *stressCycles {
		for _, step := range []struct{ change, detached, undo string }{
			{detachL1, "l1", attachL1},
			{detachL1 + concurrently, "l1", attachL1},
			{"ALTER TABLE r DETACH PARTITION m; ALTER TABLE r2 ATTACH PARTITION m FOR VALUES FROM (0) TO (200)", "m", "ALTER TABLE r2 DETACH PARTITION m;" + attachM},
			{"ALTER TABLE r DETACH PARTITION l3; ALTER TABLE l3 RENAME TO away", "away", "ALTER TABLE away RENAME TO l3; ALTER TABLE r ATTACH PARTITION l3 FOR VALUES FROM (200) TO (300)"},
			{"ALTER TABLE r DETACH PARTITION m; CREATE TABLE stand_in PARTITION OF r FOR VALUES FROM (150) TO (200)", "m", "DROP TABLE stand_in;" + attachM},
			{"ANALYZE r", "", "REINDEX INDEX CONCURRENTLY l2_n_idx"},
			{"CREATE TRIGGER t BEFORE INSERT ON r EXECUTE FUNCTION noisy()", "", "DROP TRIGGER t ON r"},
		} {
			w.progress(t)
			ddl.MustQuery(step.change)
			if step.detached != "" {
				hits := "SELECT sum(hits) FROM " + step.detached
				before := ddl.MustQuery(hits).Rows()[0]
				w.progress(t)
				if after := ddl.MustQuery(hits).Rows()[0]; after != before {
					t.Fatalf("after %q, %s went from %s to %s hits", step.change, step.detached, before, after)
				}
			}
			ddl.MustQuery(step.undo)
		}
	}
	w.stop.Store(true)
	w.running.Wait()

	stored, total := map[int]int{}, 0
	for _, row := range ddl.MustQuery("SELECT i, hits FROM r").Rows() {
		var key, hits int
		if _, err := fmt.Sscanf(row, "%d|%d", &key, &hits); err != nil {
			t.Fatal(err)
		}
		stored[key] += hits
		total += hits
	}
	if !maps.Equal(stored, w.acknowledged) {
		t.Errorf("stored %v\nacknowledged %v", stored, w.acknowledged)
	}
	var routed int
	if err := testdb.Connect(t, db.Server.URL("postgres")).QueryRow(t.Context(), `
		SELECT coalesce(sum(calls), 0) FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
		WHERE datname = $1 AND query LIKE 'WITH pgsluice_guard%'`, db.Name).Scan(&routed); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d upserts acknowledged, %d of them routed", total, routed)
	if routed < total/10 {
		t.Errorf("only %d of %d upserts were routed", routed, total)
	}
}
