package worth

import (
	"testing"
	"time"

	"pgsluice/rewrite/reason"
)

// delete answers the questions about a DELETE of that many rows, and returns the decision.
func (r *rig) delete(reach Reach, rows int64) (*Load, Step) {
	l := &Load{Shape: r.policy.Shape("db", 1, "t", false), Kind: Planned, Rows: Unknown, Bytes: 50}
	for {
		step := r.account.JudgeDelete(l)
		switch r.asked[step]++; step {
		case AskTable:
			r.account.Reached(l, reach)
		case Explain:
			r.account.Estimated(l, rows, 0)
		default:
			r.clock = r.clock.Add(200 * time.Microsecond)
			return l, step
		}
	}
}

var (
	indexedChild   = Reach{Tables: 2, Rows: 100_000, Keys: []Referrer{{Parents: 1, Queries: 1}}}
	unindexedChild = Reach{Tables: 2, Rows: 100_000, Keys: []Referrer{{Parents: 1, Queries: 1, ScannedRows: 200_000}}}
	tenant         = Reach{Tables: 3, Rows: 40, Keys: []Referrer{{Parents: 1, Queries: 1}, {Parents: 500, Queries: 1, ScannedRows: 200_000}}}
)

func TestADeleteIsWeighedByWhatItReaches(t *testing.T) {
	for name, c := range map[string]struct {
		reach Reach
		rows  int64
		want  Step
	}{
		"no keys": {Reach{Tables: 1}, 1_000_000, Pass}, "few indexed": {indexedChild, 500, Pass}, "many indexed": {indexedChild, 20_000, Try},
		"a key that may refuse": {Reach{Tables: 2, Keys: []Referrer{{Parents: 1, Queries: 2, Refuses: true}}}, 5000, Pass},
		"one scan either way":   {unindexedChild, 1, Pass}, "few unindexed": {unindexedChild, 20, Try}, "one tenant": {tenant, 1, Try},
	} {
		if _, got := newRig(DefaultFloor, 18).delete(c.reach, c.rows); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

func TestOneRowDeletesAreAskedAboutOnce(t *testing.T) {
	r := newRig(DefaultFloor, 18)
	for range 5000 {
		r.delete(indexedChild, 1)
	}
	if r.asked[AskTable] != 1 || r.asked[Explain] != 1 || r.asked[Try] != 0 {
		t.Errorf("the steps were %v", r.asked)
	}
}

func TestADeleteThatWasUndoneRestsUnlessATryIsCheapBesideIt(t *testing.T) {
	for _, c := range []struct {
		reach Reach
		want  Step
	}{{indexedChild, Pass}, {unindexedChild, Try}} {
		r := newRig(DefaultFloor, 18)
		l, _ := r.delete(c.reach, 20_000)
		r.account.DeleteDeclined(l, reason.RowsRefer.Because(""))
		if _, got := r.delete(c.reach, 20_000); got != c.want {
			t.Errorf("%+v: got step %d, want %d", c.reach, got, c.want)
		}
		r.clock = r.clock.Add(time.Minute)
		if _, got := r.delete(c.reach, 20_000); got != Try {
			t.Errorf("%+v is not tried again", c.reach)
		}
	}
}
