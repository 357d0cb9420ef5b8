package telemetry

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPipelinedStatementsShareTheirWaitsAndLeaveNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRecorder(t, Config{})
		r.SetMonitor(MonitorOn, "")
		c, start := r.Open(ConnInfo{PID: 7}), time.Now()
		c.Busy(Query{}, start)
		time.Sleep(3 * time.Second)
		r.Sample(start, time.Now(), []Backend{{PID: 7, Event: "Lock:relation", BlockedBy: []uint32{8, 8}}})
		for _, sql := range []string{"table a", "table b"} {
			c.Record(Execution{Query: c.Identify([]byte(sql), true), Start: start, Server: time.Second})
		}
		time.Sleep(time.Second)
		execute(c, []byte("table later"), time.Millisecond)
		for _, s := range r.Statements() {
			if want := map[string]float64{"table a": 1000, "table b": 1000}[s.Statement]; s.LockWaitMS != want || len(s.Blockers) != int(want/1000) {
				t.Errorf("%+v", s)
			}
		}
	})
}

func TestSampleOfAStrangerOrAnEarlierStatementIsIgnored(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c, now := r.Open(ConnInfo{PID: 7, User: "app"}), time.Now()
	c.Busy(Query{}, now)
	r.Sample(now, now.Add(time.Second), []Backend{{PID: 7, User: "stranger", Event: "Lock:relation"}})
	r.Sample(now, now.Add(-time.Second), []Backend{{PID: 7, User: "app", Event: "Lock:relation"}})
	if got := r.Connections()[0]; got.Event != "" {
		t.Errorf("%+v", got)
	}
}

func TestSampleTakenAcrossTwoPhasesCountsForNeither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRecorder(t, Config{})
		l, start := r.Open(ConnInfo{PID: 7}).StartLoad(Query{}, "copy", "c"), time.Now()
		l.Phase("check", "free")
		time.Sleep(2 * time.Second)
		l.Phase("check", "locked")
		time.Sleep(time.Second)
		blocked := []Backend{{PID: 7, Event: "Lock:relation"}}
		r.Sample(start, start.Add(time.Second), blocked)
		r.Sample(start.Add(time.Second), time.Now(), blocked)
		if got := r.Loads().Running[0].Phases; got[0].LockWaitMS != 0 || got[1].LockWaitMS != 1000 {
			t.Errorf("%+v", got)
		}
	})
}

func TestWaitsSharesAndOpenLoadsAreBounded(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	var log waitLog
	const flood = 100
	for i := range flood {
		log.add(fmt.Sprint("IO:", i), time.Second, []Blocker{{PID: uint32(i)}})
		c.SetApplication(fmt.Sprint("worker ", i))
		execute(c, []byte("SELECT 1"), time.Millisecond)
	}
	log.add("Lock:tuple", time.Second, nil)
	if got := log.report(); len(got.Events) != maxWaitEvents+2 || len(got.Blockers) != maxBlockers || got.LockWaitMS != 1000 {
		t.Errorf("%+v", got)
	}
	if got := r.Statements()[0].Shares; len(got) != maxShares+1 || got[0].User+got[0].Application != "" || got[0].Calls != flood-maxShares {
		t.Errorf("%+v", got)
	}
	for i := range maxTables + flood {
		c.Count(Work{Table: fmt.Sprint(i), Rows: 1})
	}
	c.Command([]byte("COMMIT"))
	if got := r.Account(); len(got.Tables) != maxTables+1 || got.Inserted != maxTables+flood || got.Unknown != maxTables+1-maxUnsettled || got.Uncommitted != 0 {
		t.Errorf("%d tables: %+v", len(got.Tables), got.Counts)
	}
}

func TestFateOfAScriptIsGivenOnlyWhenItsTagsTell(t *testing.T) {
	for tags, want := range map[string]string{
		"BEGIN,COPY 2,COMMIT":          FateCommitted,
		"BEGIN,COPY 2,ROLLBACK":        FateRolledBack,
		"ROLLBACK,COPY 2":              FateUnknown,
		"COPY 2,COMMIT,BEGIN,ROLLBACK": FateUnknown,
	} {
		r, _ := newRecorder(t, Config{})
		c := r.Open(ConnInfo{})
		l := c.StartLoad(Query{}, "copy", "c")
		for tag := range strings.SplitSeq(tags, ",") {
			c.Command([]byte(tag))
		}
		l.Finish(Verdict{Accelerated: true})
		c.Ready('I', time.Now())
		if got := r.Loads().Recent[0].Fate; got != want {
			t.Errorf("%s: %s, want %s", tags, got, want)
		}
	}
}

func TestFateIsUnknownWhenRepliesAreNotRead(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	c.StartLoad(Query{}, "copy", "c").Finish(Verdict{Reason: "protocol_state"})
	c.Blind()
	c.Ready('I', time.Now())
	if got := r.Loads().Declined[0]; got.Unknown != 1 {
		t.Errorf("%+v", got)
	}
}

func TestFailedProcedureMayHaveCommitted(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	for _, status := range []byte("IT") {
		c.Ready(status, time.Now())
		c.StartLoad(Query{}, "call", "").Finish(Verdict{Reason: "opaque", SQLState: "22012"})
	}
	if got := r.Loads().Declined[0]; got.Unknown != 1 || got.Failed != 1 {
		t.Errorf("only outside a block can it commit: %+v", got)
	}
}

func TestErrorNamesArePostgreSQLs(t *testing.T) {
	for code, want := range map[string]string{"23503": "foreign_key_violation", "58030": "io_error", "": "", "ZZ999": ""} {
		if got := errorName(code); got != want {
			t.Errorf("%s: %q, want %q", code, got, want)
		}
	}
}

func TestManyHeldLoadsOfOneKindShareTheirTransactionsFate(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	c.Command([]byte("BEGIN"))
	for range 2 * maxUnsettled {
		c.Count(Work{Table: "c", Rows: 1})
		c.StartLoad(Query{}, "copy", "c").Hold(Verdict{Reason: "trigger", Rows: 1}, false).Release(Verdict{})
	}
	c.Command([]byte("ROLLBACK"))
	if loads, rows := r.Loads().Declined[0].RolledBack, r.Account().RolledBack; loads != 2*maxUnsettled || rows != 2*maxUnsettled {
		t.Errorf("%d loads and %d rows were rolled back, want %d", loads, rows, 2*maxUnsettled)
	}
}
