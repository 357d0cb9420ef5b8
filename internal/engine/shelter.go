package engine

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

const savepointName = "pgsluice_guard"

// shelter keeps an error in the guard's statements from failing the client's transaction.
type shelter struct {
	recovery    recovery
	refusal     wire.Report // of the statements now queued
	lastRefusal string
}

// recovery is how to go on after an error.
type recovery uint8

const (
	byRestart   recovery = iota // the implicit transaction holds nothing yet
	bySavepoint                 // inside a transaction block
	impossible                  // an implicit transaction has work in it
)

func shelterFor(state link.State) shelter {
	switch {
	case state.InBlock:
		return shelter{recovery: bySavepoint}
	case state.Bound:
		return shelter{recovery: impossible}
	}
	return shelter{recovery: byRestart}
}

// sheltered waits for the statements that steps queues, whose onError must be refused.
func (g *guard) sheltered(steps func()) error {
	if g.shelter.recovery == bySavepoint {
		g.queue(statement{sql: "SAVEPOINT " + savepointName})
	}
	steps()
	if g.shelter.recovery == bySavepoint {
		g.queue(statement{sql: "RELEASE " + savepointName})
	}
	if err := g.Wait(); err != nil || g.shelter.refusal == nil {
		return err
	}

	g.shelter.lastRefusal = "the server answered the proxy's query with SQLSTATE " + g.shelter.refusal.Code()
	g.shelter.refusal, g.environmentRead = nil, false
	g.server.Send(wire.Sync, link.Route{Handler: g.Quiet()})
	if g.shelter.recovery == bySavepoint {
		g.queue(statement{sql: "ROLLBACK TO " + savepointName})
		g.queue(statement{sql: "RELEASE " + savepointName})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	if g.shelter.recovery == byRestart {
		g.load.Source.Restarted()
	}
	return errStale
}

// refused takes an error in a sheltered statement. A cancel, a timeout, a
// deadlock or a lack of resources would have struck the client's statement too.
func (g *guard) refused(report wire.Report) {
	code := report.Code()
	clients := strings.HasPrefix(code, "57") || strings.HasPrefix(code, "40") || strings.HasPrefix(code, "53") || code == "55P03"
	if clients || g.shelter.recovery == impossible {
		g.Fail(&Failure{Report: report, At: LastResult})
	} else {
		g.shelter.refusal = report
	}
}

// avoidErrors stands in for a shelter where there can be none. It asks, in a way
// that cannot fail, whether the role may run the guard and whether the target is still there.
func (g *guard) avoidErrors() error {
	if g.shelter.recovery != impossible {
		return nil
	}
	rows, err := g.Query(catalog.ClosedSQL + ", (" + g.load.Read.ExistsSQL() + ")")
	switch {
	case err != nil:
		return err
	case rows[0][0] != nil || rows[0][1] != nil:
		g.environmentRead = false
		return errStale
	case g.plan != nil && string(rows[0][2]) != strconv.FormatUint(uint64(g.plan.Target.OID), 10):
		return errStale
	}
	return nil
}

// avoidPolicies drops the plan if row security applies to its target. Planning the
// lock's DELETE could then fail, or lock other tables, where the client's statement would not.
func (g *guard) avoidPolicies() (*reason.Decline, error) {
	sql, decline := g.plan.TargetPolicies()
	if sql == "" {
		return nil, nil
	}
	rows, err := g.Query(sql)
	if err != nil || string(rows[0][0]) == "t" {
		return nil, err
	}
	g.plan = nil
	return decline, nil
}

// lockTarget takes the lock that the client's statement is about to. It binds a
// statement, because a pooler may answer a Parse without asking the server.
func (g *guard) lockTarget() {
	first := g.load.First
	route := link.Route{Handler: &statement{onError: func(report wire.Report) {
		position := ""
		if report.Field(wire.FieldPosition) != "" && g.plan.Copy == nil {
			position = strconv.Itoa(1 + utf8.RuneCount(first.SQL[:first.TableStart()]))
		}
		g.refused(report.With(wire.FieldPosition, position))
	}}}
	g.server.SendPrepare(route.Handler, statementName, g.plan.LockSQL(first), nil)
	g.server.SendClose(route, 'P', statementName)
	g.server.SendBind(route, statementName, statementName, link.NoArguments, nil)
	g.server.SendClose(route, 'P', statementName)
}

// Query implements catalog.Querier, under the shelter.
func (g *guard) Query(sql string) (rows [][][]byte, err error) {
	err = g.sheltered(func() { g.queue(statement{sql: sql, onRow: collect(&rows), onError: g.refused}) })
	return rows, err
}

// untimed is a catalog.Querier outside the client's statement_timeout, which is meant for the client's statement.
type untimed struct{ *guard }

func (u untimed) Query(sql string) (rows [][][]byte, err error) {
	err = u.sheltered(func() {
		u.readCatalogs(&u.environment, statement{sql: sql, onRow: collect(&rows), onError: u.refused})
	})
	return rows, err
}

// readCatalogs queues a large query of them. With many partitions its cost is enough for JIT, which would take far longer than the query.
func (d *driver) readCatalogs(now *catalog.Environment, s statement) {
	if now.JIT() {
		d.queue(statement{sql: "SELECT " + rewrite.SetCall("jit", "off")})
		defer d.queue(statement{sql: "SELECT " + rewrite.SetCall("jit", "on")})
	}
	d.withoutTimeout(now.StatementTimeout, s)
}

// withoutTimeout queues a statement that is not the client's. The timeout is the one now in force.
func (d *driver) withoutTimeout(timeout time.Duration, s statement) {
	if timeout > 0 {
		d.queue(statement{sql: "SELECT " + timeoutCall(0)})
		defer d.queue(statement{sql: "SELECT " + timeoutCall(timeout)})
	}
	d.queue(s)
}

func timeoutCall(timeout time.Duration) string {
	return rewrite.SetCall("statement_timeout", strconv.FormatInt(min(timeout.Milliseconds(), math.MaxInt32), 10))
}
