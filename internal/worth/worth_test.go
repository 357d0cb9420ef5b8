package worth

import (
	"testing"
	"time"

	"pgsluice/rewrite/reason"
)

// rig plays the server: it answers each question, and counts them.
type rig struct {
	policy  *Policy
	account *Account
	clock   time.Time
	table   Table
	asked   map[Step]int
	// planning is how long an EXPLAIN takes.
	planning time.Duration
}

func newRig(floor, major int) *rig {
	r := &rig{clock: time.Unix(1e9, 0), table: Table{Keys: 1}, asked: map[Step]int{}}
	r.policy = New(floor, func() time.Time { return r.clock })
	r.account = r.policy.Open(major)
	return r
}

// run takes a load of that many rows to its end, and lets as much time pass as Postgres would take.
func (r *rig) run(name string, kind Kind, rows int64, batch, standing bool) (Step, *reason.Decline) {
	hash := uint64(kind)
	for _, c := range name {
		hash = hash*131 + uint64(c)
	}
	l := &Load{Shape: r.policy.Shape("db", hash, name, kind != Planned), Kind: kind, Rows: rows, Bytes: 50, Batch: batch, Standing: standing}
	if kind == Copied || kind == Planned {
		l.Rows = Unknown
	}
	for {
		step, decline := r.account.Judge(l)
		switch r.asked[step]++; step {
		case AskTable:
			r.account.Answered(l, r.table)
			continue
		case Explain:
			r.account.Estimated(l, rows, r.planning)
			continue
		case Hold:
			r.account.Held(l, rows)
			continue
		case Pass:
			r.account.Ran(l.Shape, rows)
		default:
			r.account.Accelerated(l, Outcome{Rows: rows, Checks: rows * int64(r.table.Keys), Merged: true})
		}
		if batch {
			r.account.Batch(l, step == Stand)
		}
		r.clock = r.clock.Add(200*time.Microsecond + time.Duration(rows)*10*time.Microsecond)
		return step, decline
	}
}

func (r *rig) once(name string, kind Kind, rows int64) Step {
	step, _ := r.run(name, kind, rows, false, false)
	return step
}

func TestALargeLoadIsTriedOnItsFirstRun(t *testing.T) {
	for _, kind := range []Kind{Listed, Pipelined, Copied, Planned} {
		for _, major := range []int{13, 19} {
			if got := newRig(DefaultFloor, major).once("c", kind, 50_000); got != Try {
				t.Errorf("kind %d on %d: step %d", kind, major, got)
			}
		}
	}
}

func TestASmallLoadNeverPaysForFacts(t *testing.T) {
	for _, kind := range []Kind{Listed, Pipelined, Copied, Planned} {
		r := newRig(DefaultFloor, 18)
		for i := range 300 {
			if got := r.once(string(rune('a'+i%100)), kind, 50); got != Pass {
				t.Fatalf("kind %d: step %d", kind, got)
			}
		}
	}
}

func TestATableWithoutKeysIsNotTried(t *testing.T) {
	for _, kind := range []Kind{Listed, Copied, Planned} {
		r := newRig(DefaultFloor, 18)
		r.table.Keys = 0
		if step, decline := r.run("c", kind, 1e6, false, false); step != Pass || decline.Reason != reason.NoForeignKeys {
			t.Errorf("kind %d: step %d, %v", kind, step, decline)
		}
	}
}

func TestQuestionsStayASmallShareOfTheTime(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	start := r.clock
	for i := range 10_000 {
		r.once(string(rune('a'+i)), Planned, 5)
	}
	if spent, took := time.Duration(r.asked[Explain])*question, r.clock.Sub(start); spent == 0 || spent > took/20 {
		t.Errorf("%v of questions in %v", spent, took)
	}
}

func TestACopyOfUnknownSizeIsNotTriedOnALargeTree(t *testing.T) {
	for partitions, want := range map[int]Step{0: Try, 1000: Pass} {
		r := newRig(DefaultFloor, 18)
		l := &Load{Shape: r.policy.Shape("db", 1, "c", true), Kind: Copied, Rows: Unknown}
		r.account.Answered(l, Table{Keys: 1, Partitions: partitions})
		l.NoQuestions = true
		if got, _ := r.account.Judge(l); got != want {
			t.Errorf("%d partitions: step %d", partitions, got)
		}
	}
}

func TestASlowExplainIsNotRepeatedSoon(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	r.planning = time.Second
	for range 59 {
		r.once("c", Planned, 5)
		r.clock = r.clock.Add(time.Second)
	}
	if r.asked[Explain] != 1 {
		t.Errorf("explained %d times", r.asked[Explain])
	}
}

func TestMiddlingLoadsAreTriedOnceTheyHaveMissedWhatTheFactsCost(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	if step, decline := r.run("c", Listed, 1000, false, false); step != Pass || decline.Reason != reason.NotYetWorth {
		t.Errorf("the first: step %d, %v", step, decline)
	}
	for range 10 {
		r.once("c", Listed, 1000)
	}
	if r.asked[Try] < 5 {
		t.Errorf("%d of 11 were tried", r.asked[Try])
	}
}

func TestTheSameLoadCanBeWorthItOnOneServerAndNotOnAnother(t *testing.T) {
	tries := func(major int, roundTrip time.Duration) int {
		r := newRig(DefaultFloor, major)
		r.policy.RoundTrip(roundTrip)
		for range 100 {
			r.once("c", Listed, 800)
		}
		return r.asked[Try]
	}
	if near, far, on19 := tries(18, 0), tries(18, time.Millisecond), tries(19, 0); near < 80 || far > 0 || on19 > 0 {
		t.Errorf("of 100: %d near, %d far, %d on 19", near, far, on19)
	}
}

func TestTheFloor(t *testing.T) {
	for _, c := range []struct {
		floor int
		rows  int64
		want  Step
	}{{1, 1, Try}, {100, 99, Pass}, {100, 100, Try}, {100_000, 99_999, Pass}, {100_000, 100_000, Try}} {
		for _, kind := range []Kind{Listed, Copied, Planned} {
			if got := newRig(c.floor, 18).once("c", kind, c.rows); got != c.want {
				t.Errorf("%+v, kind %d: step %d", c, kind, got)
			}
		}
	}
}

func TestTheBracketStandsOnlyForRunsThatAreLongEnough(t *testing.T) {
	stood := func(batches int) (last int) {
		r := newRig(DefaultFloor, 18)
		for range 20 {
			last = 0
			for i, standing := 0, false; i < batches; i++ {
				step, _ := r.run("c", Listed, 200, true, standing)
				if standing = step == Stand; standing {
					last++
				}
			}
			r.account.EndRun()
		}
		return last
	}
	if short, long := stood(2), stood(50); short != 0 || long != 50 {
		t.Errorf("it stood for %d of 2 batches, and %d of 50", short, long)
	}
}

func TestAShapeRestsAfterTriesThatDidNotPay(t *testing.T) {
	for name, try := range map[string]func(*Account, *Load){
		"declined":     func(a *Account, l *Load) { a.Declined(l, reason.TableExcluded.Because("")) },
		"nothing kept": func(a *Account, l *Load) { a.Accelerated(l, Outcome{}) },
		"read back":    func(a *Account, l *Load) { a.Accelerated(l, Outcome{Rows: 5000, Checks: 5000, Scanned: time.Second}) },
		"handed back twice": func(a *Account, l *Load) {
			for range 2 {
				a.Accelerated(l, Outcome{Rows: 5000, Checks: 5000, Kept: true})
				a.Settled(true)
			}
		},
	} {
		r := newRig(DefaultFloor, 18)
		r.once("c", Listed, 5000)
		r.clock = r.clock.Add(time.Millisecond)
		try(r.account, &Load{Shape: r.policy.Shape("db", uint64(Listed)*131+'c', "c", true), Rows: 5000})
		if got := r.once("c", Listed, 5000); got != Pass {
			t.Errorf("%s: step %d", name, got)
		}
		r.clock = r.clock.Add(time.Hour)
		r.once("c", Listed, 5000)
		if got := r.once("c", Listed, 5000); got != Try {
			t.Errorf("%s, an hour later: step %d", name, got)
		}
	}
}

func TestARunIsComparedWithItsOwnConnectionsLoad(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	shape, other := r.policy.Shape("db", 1, "c", true), r.policy.Open(18)
	r.account.Judge(&Load{Shape: shape, Rows: 400})
	other.Judge(&Load{Shape: shape, Rows: 4000})
	if r.account.Ran(shape, 400); shape.stored != 1 {
		t.Errorf("a share of %v of the rows is taken to be stored", shape.stored)
	}
}

func TestAPartitionedParentPaysSooner(t *testing.T) {
	for partitioned, want := range []Step{Pass, Try} {
		r := newRig(DefaultFloor, 19)
		r.table.PartitionedKeys = partitioned
		if got := r.once("c", Copied, 3000); got != want {
			t.Errorf("with %d such keys: step %d, want %d", partitioned, got, want)
		}
	}
}

func TestABusyStartDoesNotMakeTheServerDistantForGood(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	for r.policy.WantsRoundTrip() {
		r.policy.RoundTrip(time.Millisecond)
	}
	if r.clock = r.clock.Add(time.Second); !r.policy.WantsRoundTrip() {
		t.Fatal("it is not measured again")
	}
	r.policy.RoundTrip(50 * time.Microsecond)
	if r.clock = r.clock.Add(time.Hour); r.policy.WantsRoundTrip() {
		t.Error("a server close by is measured again")
	}
}
