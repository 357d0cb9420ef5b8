package telemetry

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestBucketsTileTheRange(t *testing.T) {
	for i := range bucketCount {
		if first, last := bucketOf(bucketStart(i)), bucketOf(bucketStart(i+1)-1); first != i || last != i {
			t.Fatalf("the ends of bucket %d fall in %d and %d", i, first, last)
		}
	}
	if low, high := bucketOf(-time.Hour), bucketOf(math.MaxInt64); low != 0 || high != bucketCount-1 {
		t.Errorf("durations out of range fall in %d and %d", low, high)
	}
}

func TestQuantilesAreCloseToTheExactOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var sum tally
		exact := make([]time.Duration, 1+random.IntN(5000))
		for i := range exact {
			exact[i] = time.Duration(math.Pow(10, 3+8*random.Float64()))
			sum.add(&Execution{Server: exact[i]})
		}
		slices.Sort(exact)
		reading := sum.read()
		for _, q := range []float64{0.5, 0.99, 0.999} {
			want := exact[int(math.Ceil(q*float64(len(exact))))-1]
			if got := reading.quantile(q); (got - want).Abs() > want*32/1000+time.Microsecond {
				t.Fatalf("quantile %v of %d is %v, want about %v", q, len(exact), got, want)
			}
		}
	}
}

func TestStatementsGroupByTextAndDatabase(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	shop, blog := r.Open(ConnInfo{Database: "shop"}), r.Open(ConnInfo{Database: "blog"})
	execute(shop, []byte("SELECT * FROM t WHERE a = 'hunter2'"), time.Second)
	execute(shop, []byte("select * from t where a = $1"), time.Second)
	execute(blog, []byte("SELECT * FROM t WHERE a = 7"), time.Second)
	shop.Record(Execution{SQLState: "26000"})

	got := r.Statements()
	if len(got) != 2 || got[0].Database != "shop" || got[0].Calls != 2 || got[0].ServerMS != 2000 || got[1].Calls != 1 {
		t.Fatalf("groups: %+v", got)
	}
	if strings.Contains(got[0].Statement, "hunter2") {
		t.Errorf("a literal is shown: %s", got[0].Statement)
	}
	if total := r.Summary(); total.Calls != 4 || total.Errors != 1 {
		t.Errorf("totals must include the unknown statement: %+v", total)
	}
}

func callsOf(r *Recorder, word string) (calls uint64) {
	for _, s := range r.Statements() {
		if strings.Contains(s.Statement, word) {
			calls += s.Calls
		}
	}
	return calls
}

func TestColdGroupsGiveWayAndHotOnesStay(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	prepared, preparedTwice := c.Identify([]byte("TABLE prepared"), true), c.Identify([]byte("TABLE twice"), true)
	const flood, hotEvery = 5 * maxGroups, 100
	for i := range flood {
		if i%hotEvery == 0 {
			execute(c, []byte("TABLE hot"), time.Millisecond)
		}
		execute(c, fmt.Appendf(nil, "TABLE once_%d", i), time.Millisecond)
	}
	if n := len(r.Statements()); n != maxGroups {
		t.Errorf("%d groups, want %d", n, maxGroups)
	}
	if calls := callsOf(r, "hot"); calls != flood/hotEvery {
		t.Errorf("the hot group kept %d calls of %d", calls, flood/hotEvery)
	}
	if callsOf(r, fmt.Sprint("once_", flood-1)) != 1 {
		t.Error("the newest group was not admitted")
	}

	if !prepared.Group.(*group).evicted.Load() || !preparedTwice.Group.(*group).evicted.Load() {
		t.Fatal("unused groups were not evicted")
	}
	execute(c, []byte("TABLE twice"), time.Millisecond)
	c.Record(Execution{Query: prepared})
	c.Record(Execution{Query: preparedTwice})
	if back, merged := callsOf(r, "prepared"), callsOf(r, "twice"); back != 1 || merged != 2 {
		t.Errorf("prepared statements that outlived their groups show %d and %d calls, want 1 and 2", back, merged)
	}
}

func TestTimelineHoldsEachSecondAlone(t *testing.T) {
	var line timeline
	var total tally
	for second := range timelinePoints + 10 {
		total.add(&Execution{Server: time.Duration(1000-second) * time.Millisecond})
		line.sample(time.Unix(int64(second), 0), &total)
	}
	if len(line.points) != timelinePoints {
		t.Fatalf("%d points", len(line.points))
	}
	for _, p := range line.points {
		if want := float64(1000 - p.Time.Unix()); p.Calls != 1 || p.ServerMS != want || math.Abs(p.P99MS-want) > want/25 {
			t.Fatalf("%+v, want one call of %v ms", p, want)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	// No goroutine runs here, since the count covers the whole process.
	r := &Recorder{
		config: Config{SlowStatement: time.Millisecond},
		groups: groupTable{byKey: map[groupKey]*group{}},
		slow:   newQueue[statementEvent](10),
		spans:  &spanWriter{statements: newQueue[statementEvent](10)},
		conns:  map[*Conn]struct{}{},
	}
	c := r.Open(ConnInfo{})
	sql := []byte("SELECT 1 /*traceparent='" + exampleParent + "'*/")
	if allocs := testing.AllocsPerRun(100, func() { execute(c, sql, time.Second) }); allocs != 0 {
		t.Errorf("%v allocations for a statement", allocs)
	}
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestStuckLogDoesNotBlockStatements(t *testing.T) {
	stuck := make(stuckWriter)
	defer close(stuck)
	r, _ := newRecorder(t, Config{SlowStatement: time.Millisecond, Logger: slog.New(slog.NewTextHandler(stuck, nil))})
	c := r.Open(ConnInfo{})
	for range 2 * slowQueueSize {
		execute(c, []byte("SELECT 1"), time.Second)
	}
	if r.slow.dropped.Load() == 0 {
		t.Error("no drop was counted")
	}
}

func TestWithoutStatementTracingOnlyLoadsAreKept(t *testing.T) {
	r, log := newRecorder(t, Config{NoStatementTracing: true})
	c := r.Open(ConnInfo{})
	q := c.Identify([]byte("COPY t FROM STDIN"), true)
	c.Busy(q, time.Now())
	c.Record(Execution{Query: q})
	c.StartLoad(q, "copy", "t").Finish(Verdict{Accelerated: true})
	if q != (Query{}) || r.Summary().Calls != 0 || r.Transactions().Open != 0 {
		t.Error("a statement was traced")
	}
	if len(r.Loads().Recent) != 1 || log.count("msg=verdict") != 1 {
		t.Error("the load was not recorded")
	}
}

func TestNilConnAndLoadDoNothing(t *testing.T) {
	var c *Conn
	execute(c, []byte("SELECT 1"), time.Second)
	l := c.StartLoad(Query{}, "copy", "t")
	l.Progress(1)
	l.Phase("check", "fk")
	l.Keys(1)
	l.Finish(Verdict{})
	l.Discard()
	c.Close()
	if l != nil || c.Tracing() {
		t.Error("nil did not stay nil")
	}
}

func TestConcurrentUseLosesNothing(t *testing.T) {
	r, _ := newRecorder(t, Config{SlowStatement: time.Millisecond})
	const workers, each = 4, 500
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			c := r.Open(ConnInfo{})
			defer c.Close()
			for i := range each {
				l := c.StartLoad(Query{}, "copy", "t")
				l.Phase("insert", "")
				execute(c, fmt.Appendf(nil, "TABLE t_%d_%d", w, i), time.Millisecond)
				l.Finish(Verdict{Reason: "small"})
			}
		})
	}
	for range 5 {
		r.Statements()
		r.Loads()
		if _, err := r.Metrics().Gather(); err != nil {
			t.Error(err)
		}
	}
	wg.Wait()
	if calls, loads := r.Summary().Calls, r.Loads().Declined[0].Count; calls != workers*each || loads != workers*each {
		t.Errorf("%d calls and %d loads, want %d", calls, loads, workers*each)
	}
	if open := r.Transactions(); open.Open != 0 || open.NoGapMS != 0 {
		t.Errorf("left open: %+v", open)
	}
}

func BenchmarkStatement(b *testing.B) {
	r, _ := newRecorder(b, Config{SlowStatement: time.Second})
	c := r.Open(ConnInfo{})
	sql := []byte("SELECT abalance FROM pgbench_accounts WHERE aid = 48213;")
	b.ReportAllocs()
	for b.Loop() {
		execute(c, sql, 80*time.Microsecond)
	}
}
