package partcache_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/partcache"
)

const forest = `
	CREATE TABLE r (i int) PARTITION BY LIST (i);
	CREATE TABLE m PARTITION OF r FOR VALUES IN (1, 2) PARTITION BY LIST (i);
	CREATE TABLE l PARTITION OF m FOR VALUES IN (1);
	CREATE TABLE other (i int) PARTITION BY LIST (i);
	CREATE TABLE other_1 PARTITION OF other FOR VALUES IN (1)`

// watched is a real connection that calls before ahead of each query.
type watched struct {
	catalog.Querier
	before func()
}

func (w watched) Query(sql string) ([][][]byte, error) {
	w.before()
	return w.Querier.Query(sql)
}

func querier(t *testing.T, db *testdb.DB, before func()) catalog.Querier {
	t.Helper()
	return watched{catalog.OnConn(t.Context(), db.Connect(t).PgConn()), before}
}

func keyOf(t *testing.T, db *testdb.DB, table string) partcache.Key {
	t.Helper()
	return partcache.Key{Database: db.Name, Root: oidOf(t, db.Connect(t), table)}
}

func get(t *testing.T, cache *partcache.Cache, q catalog.Querier, key partcache.Key, notBefore time.Time) *partcache.Tree {
	t.Helper()
	tree, err := cache.Get(q, key, notBefore)
	if err != nil {
		t.Error(err)
	}
	return tree
}

func TestConcurrentMissesShareOneLoad(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(100)
	key := keyOf(t, db, "r")
	var loads atomic.Int32
	var queriers [6]catalog.Querier
	for i := range queriers {
		queriers[i] = querier(t, db, func() { loads.Add(1); time.Sleep(20 * time.Millisecond) })
	}
	var trees [len(queriers)]*partcache.Tree
	var all sync.WaitGroup
	began := time.Now()
	for i, q := range queriers {
		all.Go(func() { trees[i] = get(t, cache, q, key, time.Time{}) })
	}
	all.Wait()
	// On a machine slow enough, the others rightly stop waiting.
	if loads.Load() != 1 && time.Since(began) < time.Second {
		t.Errorf("%d loads", loads.Load())
	}
	for _, tree := range trees {
		if tree != trees[0] {
			t.Error("the connections got different trees")
		}
	}
}

func startStuckLoad(t *testing.T, db *testdb.DB, cache *partcache.Cache, key partcache.Key) (finish func()) {
	entered, release := make(chan struct{}), make(chan struct{})
	stuck := querier(t, db, func() { close(entered); <-release })
	var first sync.WaitGroup
	first.Go(func() { get(t, cache, stuck, key, time.Time{}) })
	<-entered
	return func() {
		close(release)
		first.Wait()
	}
}

func TestAStuckLoadDoesNotStallOthersForEver(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(100)
	key := keyOf(t, db, "r")
	finish := startStuckLoad(t, db, cache, key)
	tree := get(t, cache, querier(t, db, func() {}), key, time.Time{})
	finish()
	if tree.Stale() || len(tree.Facts) != 3 {
		t.Errorf("got %d relations, stale %t", len(tree.Facts), tree.Stale())
	}
}

func TestInvalidateReachesALoadThatOutlivesTheOneItWaitedFor(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(100)
	key := keyOf(t, db, "r")
	finish := startStuckLoad(t, db, cache, key)
	overtaken := querier(t, db, func() {
		finish()
		cache.Invalidate(db.Name, []string{"l"})
	})
	if !get(t, cache, overtaken, key, time.Time{}).Stale() {
		t.Error("a tree that was being loaded during the DDL is not stale")
	}
}

func TestInvalidateReachesEveryTreeThatHoldsTheTable(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(100)
	q := querier(t, db, func() { cache.Invalidate("another database", []string{"other"}) })
	trees := map[string]*partcache.Tree{}
	for _, table := range []string{"r", "m", "other"} {
		trees[table] = get(t, cache, q, keyOf(t, db, table), time.Time{})
	}
	cache.Invalidate("another database", []string{"other"})
	cache.Invalidate(db.Name, []string{"l"})
	for table, tree := range trees {
		if want := table != "other"; tree.Stale() != want {
			t.Errorf("%s: stale = %t", table, tree.Stale())
		}
	}

	overtaken := querier(t, db, func() { cache.Invalidate(db.Name, []string{"l"}) })
	if !get(t, cache, overtaken, keyOf(t, db, "r"), time.Time{}).Stale() {
		t.Error("a tree that was being loaded during the DDL is not stale")
	}
}

func TestReloadReplacesATreeOnlyIfItChanged(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(100)
	q, key := querier(t, db, func() {}), keyOf(t, db, "r")
	first := get(t, cache, q, key, time.Time{})

	db.Exec(t, "ANALYZE r")
	if get(t, cache, q, key, time.Now()) != first || first.Stale() {
		t.Error("ANALYZE replaced the tree")
	}
	db.Exec(t, "CREATE TABLE l2 PARTITION OF m FOR VALUES IN (2)")
	if get(t, cache, q, key, time.Time{}) != first {
		t.Error("a hit loaded the tree again")
	}
	second := get(t, cache, q, key, time.Now())
	if !first.Stale() || second.Leaf([]catalog.Datum{{Int: 2}}) == nil {
		t.Error("the new partition was missed")
	}
	cache.Drop(key, first)
	if second.Stale() {
		t.Error("dropping the old tree dropped its successor")
	}
	db.Exec(t, "DROP TABLE r")
	if _, err := cache.Get(q, key, time.Now()); !errors.Is(err, partcache.ErrGone) {
		t.Errorf("after DROP TABLE: %v", err)
	}
}

func TestTheLeastRecentlyUsedTreeMakesRoom(t *testing.T) {
	db, cache := testdb.New(t, forest), partcache.New(9) // r weighs 6, m 5 and other 3
	q := querier(t, db, func() {})
	r := get(t, cache, q, keyOf(t, db, "r"), time.Time{})
	other := get(t, cache, q, keyOf(t, db, "other"), time.Time{})
	if r.Stale() {
		t.Fatal("evicted while there was room")
	}
	m := get(t, cache, q, keyOf(t, db, "m"), time.Time{})
	if !r.Stale() || other.Stale() || m.Stale() {
		t.Errorf("stale: r %t, other %t, m %t", r.Stale(), other.Stale(), m.Stale())
	}
}
