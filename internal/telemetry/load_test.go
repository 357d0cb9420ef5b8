package telemetry

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoadIsSplitIntoPhases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := newRecorder(t, Config{})
		l := r.Open(ConnInfo{PID: 7, Database: "shop"}).StartLoad(Query{}, "copy", "c")
		l.Phase("insert", "")
		l.Progress(40)
		time.Sleep(time.Second)
		if got := r.Loads().Running; len(got) != 1 || got[0].Rows != 40 || got[0].Phases[0].DurationMS != 1000 {
			t.Errorf("running: %+v", got)
		}
		for _, constraint := range []string{"a", "a", "b"} {
			l.Phase("check", constraint)
			l.Keys(5)
			time.Sleep(time.Second)
		}
		l.Finish(Verdict{Table: "public.c", Accelerated: true, Rows: 50})
		l.Finish(Verdict{Reason: "twice"})

		got := r.Loads()
		want := []PhaseReport{{"insert", "", 0, 1000, 0, 0}, {"check", "a", 1000, 2000, 10, 0}, {"check", "b", 3000, 1000, 5, 0}}
		if len(got.Running)+len(got.Declined) != 0 || !slices.Equal(got.Recent[0].Phases, want) || got.Recent[0].Keys != 15 {
			t.Errorf("finished: %+v", got)
		}
		const line = `msg=verdict kind=copy table=public.c rows=50 duration_ms=4000 accelerated=true reason="" detail="" fix="" sqlstate="" pid=7 database=shop`
		if log.count(line) != 1 || log.count("\n") != 1 {
			t.Errorf("log: %s", log.text.String())
		}
	})
}

func TestClosingAConnectionInterruptsItsLoads(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	c.StartLoad(Query{}, "insert", "discarded").Discard()
	l := c.StartLoad(Query{}, "copy", "c")
	for i := range 10 * maxPhases {
		l.Phase("check", fmt.Sprint(i))
	}
	c.Close()
	got := r.Loads()
	if len(got.Running) != 0 || len(got.Recent) != 1 || got.Recent[0].Outcome != OutcomeInterrupted || len(got.Recent[0].Phases) != maxPhases {
		t.Errorf("%+v", got)
	}
}

func TestFloodsDoNotPushRareLoadsOut(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	c.StartLoad(Query{}, "copy", "nightly").Finish(Verdict{Accelerated: true})
	c.StartLoad(Query{}, "copy", "audited").Finish(Verdict{Reason: "trigger"})
	const flood = 1000
	for i := range flood {
		c.StartLoad(Query{}, "insert", "events").Finish(Verdict{Accelerated: true})
		c.StartLoad(Query{}, "insert", "events").Finish(Verdict{Reason: "small", Rows: 2})
		c.StartLoad(Query{}, "insert", fmt.Sprint("scratch_", i)).Finish(Verdict{Reason: "small"})
	}
	got := r.Loads()
	if len(got.Recent) != maxRecentLoads || got.Recent[maxRecentLoads-1].Table != "nightly" {
		t.Errorf("%d recent loads, the oldest %+v", len(got.Recent), got.Recent[len(got.Recent)-1])
	}
	rare := slices.ContainsFunc(got.Declined, func(d Decline) bool { return d.Table == "audited" })
	summed := slices.ContainsFunc(got.Declined, func(d Decline) bool { return d.Count == flood && d.Rows == 2*flood })
	if len(got.Declined) != maxDeclines || !rare || !summed {
		t.Errorf("%d declines; the rare one kept: %v; the repeated one summed: %v", len(got.Declined), rare, summed)
	}
}

func TestNoticeIsOneLine(t *testing.T) {
	for want, v := range map[string]Verdict{
		"pgsluice: c: accelerated, 20 rows, 1 round trip":                      {Table: "c", Accelerated: true, Rows: 20, RoundTrips: 1},
		"pgsluice: a b: not accelerated (trigger): it fires. Fix: disable it.": {Table: "a\nb", Reason: "trigger", Detail: "it fires.", Fix: "disable it."},
	} {
		if got := v.Notice(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
