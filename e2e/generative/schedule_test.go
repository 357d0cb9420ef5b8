package generative

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgsluice/e2e/harness"
)

// outcome is what one side showed of a schedule.
type outcome struct {
	replies   []harness.Replies // by move
	firstWait int               // the first move that waited for a lock, or the number of moves
	stored    []string
	orphans   string
	checks    harness.Checks
}

// actor makes one connection's moves in the background, so that one of them can wait for a lock.
type actor struct {
	testing.TB
	name    string
	run     *harness.Run
	backlog []int         // moves that came up while it waited
	done    chan struct{} // of its latest move
	failure string
}

// Fatalf ends the move alone. The test's own goroutine reports it.
func (a *actor) Fatalf(format string, args ...any) {
	a.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (a *actor) busy() bool {
	select {
	case <-a.done:
		if a.failure != "" {
			a.TB.Fatalf("%s: %s", a.name, a.failure)
		}
		return false
	default:
		return true
	}
}

func (a *actor) start(s step, replies *harness.Replies) {
	a.done = make(chan struct{})
	go func() {
		defer close(a.done)
		start := len(a.run.Replies)
		s.run(a.run)
		*replies = a.run.Replies[start:]
	}()
}

// stage runs schedules in one database.
type stage struct {
	*harness.Run
	actors []*actor
}

func newStage(r *harness.Run) *stage {
	s := &stage{Run: r}
	for i := range connections {
		a := &actor{TB: r.T, name: fmt.Sprintf("connection_%d", i), done: make(chan struct{})}
		close(a.done)
		// A pooler hides the backend's pid, but passes this name on.
		a.run = &harness.Run{T: a, DB: r.DB, Client: harness.Dial(a, r.URL+"&application_name="+a.name)}
		s.actors = append(s.actors, a)
	}
	return s
}

// settle returns once every actor has finished its move or waits for a lock, and says whether one waits.
func (s *stage) settle() (waits bool) {
	const blockedSQL = "SELECT application_name FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND pg_blocking_pids(pid) <> '{}'"
	for pause := 5 * time.Millisecond; ; {
		busy := slices.DeleteFunc(slices.Clone(s.actors), func(a *actor) bool { return !a.busy() })
		if len(busy) == 0 {
			return false
		}
		select {
		case <-busy[0].done:
			continue
		case <-time.After(pause):
			pause = min(2*pause, 200*time.Millisecond)
		}
		blocked := s.Aside().MustQuery(blockedSQL).Rows()
		if !slices.ContainsFunc(busy, func(a *actor) bool { return !slices.Contains(blocked, a.name) }) {
			return true
		}
	}
}

func (s *stage) play(sc schedule, orphanQuery string) outcome {
	o := outcome{replies: make([]harness.Replies, len(sc.moves)), firstWait: len(sc.moves)}
	s.Aside().Query(sc.seed)
	// advance makes every move that is due, until only waiting actors have any.
	advance := func() (waits bool) {
		for {
			waits = s.settle()
			i := slices.IndexFunc(s.actors, func(a *actor) bool { return len(a.backlog) > 0 && !a.busy() })
			if i < 0 {
				return waits
			}
			a := s.actors[i]
			a.start(sc.moves[a.backlog[0]].step, &o.replies[a.backlog[0]])
			a.backlog = a.backlog[1:]
		}
	}
	for i, m := range sc.moves {
		s.actors[m.connection].backlog = append(s.actors[m.connection].backlog, i)
		if advance() {
			o.firstWait = min(o.firstWait, i)
		}
	}
	for advance() { // only a deadlock is left, which the server ends
	}
	o.checks = harness.TakeChecks(s.T, s.DB)
	o.orphans = s.Aside().MustQuery(orphanQuery).Rows()[0]
	o.stored = s.Aside().MustQuery("SELECT c::text FROM c UNION ALL SELECT what FROM audit ORDER BY 1").Rows()
	for _, sql := range append(sc.reset, "DELETE FROM audit") {
		s.Aside().Query(sql)
	}
	return o
}

func (t *timetable) play(tb testing.TB, run runner) (outcomes []outcome) {
	run(tb, t.asCase(func(r *harness.Run) {
		s := newStage(r)
		for _, sc := range t.schedules {
			outcomes = append(outcomes, s.play(sc, t.orphanQuery()))
		}
		for _, a := range s.actors {
			a.run.Close()
		}
	}))
	return outcomes
}

func compareSchedules(tb testing.TB, t *timetable, total *scheduleTally) {
	direct, proxied := t.play(tb, harness.RunDirect), t.play(tb, harness.RunProxied)
	var pooled []outcome
	total.cases++
	for i, sc := range t.schedules {
		compared, fault := sc.judge(direct[i], proxied[i])
		if fault != "" && harness.Pooled() {
			if pooled == nil {
				pooled = t.play(tb, runPooled)
			}
			compared, fault = sc.judge(pooled[i], proxied[i])
		}
		if fault != "" {
			tb.Fatalf("schedule %d: %s", i, fault)
		}
		total.schedules, total.moves, total.compared = total.schedules+1, total.moves+len(sc.moves), total.compared+compared
		if compared == len(sc.moves) {
			total.unhindered++
		}
		if proxied[i].checks.Lookups > 0 {
			total.accelerated++
		}
	}
}

// judge demands equal replies and no wait, up to the first move that meets a lock in Postgres. From
// there on the order of locking may tell, and only orphans and lost connections are faults.
func (sc schedule) judge(direct, proxied outcome) (compared int, fault string) {
	if proxied.orphans != "0" {
		return 0, fmt.Sprintf("%s orphans were committed, and %s in the direct run", proxied.orphans, direct.orphans)
	}
	if len(slices.Concat(proxied.replies...).OfType(harness.Closed)) > 0 {
		return 0, "a connection was lost"
	}
	for i, m := range sc.moves {
		if i == direct.firstWait {
			return i, ""
		}
		if i == proxied.firstWait {
			if slices.Contains(direct.replies[i].Errors(), foreignKeyViolation) {
				return i, "" // in row order, the missing parent came before the locked one
			}
			return i, fmt.Sprintf("move %d waits for a lock only through the proxy", i)
		}
		if sc.mayConflict(i, direct.replies[i], proxied.replies[i]) {
			return i, ""
		}
		if d := difference(m.step, direct.replies[i], proxied.replies[i]); d != "" {
			return i, fmt.Sprintf("replies to move %d differ %s", i, d)
		}
	}
	if d := harness.Diff(direct.stored, proxied.stored); d != "" {
		return 0, "stored rows differ " + d
	}
	return len(sc.moves), ""
}
