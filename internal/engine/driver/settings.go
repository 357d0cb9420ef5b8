package driver

import (
	"math"
	"strconv"
	"strings"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// QueueCatalogQuery queues a large query of the catalogs, outside the client's statement_timeout.
// With many partitions its cost is enough for JIT, which would take far longer than the query.
func (d *Driver) QueueCatalogQuery(now *catalog.Environment, s Statement) {
	var during, after []string
	if now.JIT() {
		during, after = append(during, rewrite.SetCall("jit", "off")), append(after, rewrite.SetCall("jit", "on"))
	}
	if now.StatementTimeout > 0 {
		during, after = append(during, timeoutCall(0)), append(after, timeoutCall(now.StatementTimeout))
	}
	d.set(during)
	d.Queue(s)
	d.set(after)
}

func (d *Driver) set(calls []string) {
	if len(calls) > 0 {
		d.Queue(Statement{SQL: "SELECT " + strings.Join(calls, ", ")})
	}
}

func timeoutCall(timeout time.Duration) string {
	return rewrite.SetCall("statement_timeout", strconv.FormatInt(min(timeout.Milliseconds(), math.MaxInt32), 10))
}

// Steps runs statements that name the user's tables. They have planner settings
// of their own, share one timeout, and stop at a cancel.
type Steps struct {
	driver   *Driver
	clients  *catalog.Environment
	timeout  time.Duration
	deadline time.Time
	tuned    bool // the server has the steps' settings, and not the client's
	taken    int
}

// Steps starts the timeout, which is 0 for none.
func (d *Driver) Steps(clients *catalog.Environment, timeout time.Duration) *Steps {
	return &Steps{driver: d, clients: clients, timeout: timeout, deadline: time.Now().Add(timeout)}
}

// Queue queues a step, unless the client has cancelled or time is up.
func (s *Steps) Queue(statement Statement) error {
	switch {
	case s.driver.Cancelled():
		return s.driver.FailWith(wire.Cancelled)
	case s.Timed() && time.Now().After(s.deadline):
		return s.driver.FailWith(ErrTimedOut)
	}
	s.taken++
	s.tune(true)
	s.driver.Queue(statement)
	return nil
}

// Do is Queue, and waits for the answer.
func (s *Steps) Do(statement Statement) error {
	if err := s.Queue(statement); err != nil {
		return err
	}
	return s.driver.Wait()
}

// Taken counts the steps so far.
func (s *Steps) Taken() int { return s.taken }

// Timed reports whether there is a timeout.
func (s *Steps) Timed() bool { return s.timeout > 0 }

// Restore queues the return of the client's settings.
func (s *Steps) Restore() { s.tune(false) }

// Query implements catalog.Querier, under the client's planner settings.
func (s *Steps) Query(sql string) (rows [][][]byte, err error) {
	s.Restore()
	s.driver.QueueCatalogQuery(s.clients, Statement{SQL: sql, OnRow: Collect(&rows)})
	err = s.driver.Wait()
	return rows, err
}

func (s *Steps) tune(forSteps bool) {
	if s.tuned == forSteps {
		return
	}
	s.tuned = forSteps
	var calls []string
	for i, name := range catalog.PlannerSettings {
		value := s.clients.Planner[i]
		if kept := s.clients.LocksByPlan() && strings.HasPrefix(name, "enable_"); forSteps && !kept {
			value = "off"
		}
		calls = append(calls, rewrite.SetCall(name, value))
	}
	if timeout := s.clients.StatementTimeout; s.timeout != timeout { // several statements had one each, and a commit has none
		if forSteps {
			timeout = s.timeout
		}
		calls = append(calls, timeoutCall(timeout))
	}
	s.driver.set(calls)
}

// Fingerprint is the statement that takes the fingerprint of whatever can change while a load holds its locks.
// A change that the snapshot hides gives a value that matches none.
func Fingerprint(facts *catalog.Facts, onValue func(string)) Statement {
	unseen := ""
	s := Statement{SQL: "SELECT " + facts.Changeable.SQL, OnRow: func(row [][]byte) { onValue(unseen + string(row[0])) }}
	if probe := facts.Changeable.Probe; probe.SQL != "" {
		s.ahead = []Statement{{SQL: probe.Setup}, {SQL: probe.SQL, OnRow: func(row [][]byte) { unseen = string(row[0]) }}}
	}
	return s
}
