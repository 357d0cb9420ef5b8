package engine

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
)

const savepointName = "pgsluice_guard"

// recovery is how to keep an error in the guard's statements from failing the client's transaction.
type recovery uint8

const (
	byRestart   recovery = iota // the implicit transaction holds nothing yet
	bySavepoint                 // inside a transaction block
	impossible                  // an implicit transaction has work in it
)

func recoveryIn(state link.State) recovery {
	switch {
	case state.InBlock:
		return bySavepoint
	case state.Bound:
		return impossible
	}
	return byRestart
}

// recoverable waits for the statements that steps queues, whose onError must be refused.
func (g *guard) recoverable(steps func()) error {
	if g.recovery == bySavepoint {
		g.driver.Queue(driver.Statement{SQL: "SAVEPOINT " + savepointName})
	}
	steps()
	if g.recovery == bySavepoint {
		g.driver.Queue(driver.Statement{SQL: "RELEASE " + savepointName})
	}
	switch err := g.driver.Wait(); {
	case err == nil && g.refusal == nil && g.conn.link.Server.State().Skipping: // after an error that the client has had
		return errStale
	case err != nil || g.refusal == nil:
		return err
	}

	g.lastRefusal = "the server answered the proxy's query with SQLSTATE " + g.refusal.Code()
	refusal := g.refusal
	g.refusal, g.environmentRead = nil, false
	g.conn.link.Server.Send(wire.Sync, link.Route{Handler: g.driver.Quiet()})
	if g.recovery == bySavepoint {
		// Until the Sync is answered, PgBouncer takes these statements for prepared if the server has just skipped them.
		if err := g.driver.Wait(); err != nil {
			return err
		}
		g.driver.Queue(driver.Statement{SQL: "ROLLBACK TO " + savepointName})
		g.driver.Queue(driver.Statement{SQL: "RELEASE " + savepointName})
	} else {
		g.conn.link.Server.Discard('S', driver.Name) // the server has skipped the last
	}
	if err := g.driver.Wait(); err != nil {
		return err
	}
	if isClients(refusal) { // the whole transaction must fail, and give up its locks
		return g.driver.FailWith(refusal)
	}
	if g.recovery == byRestart {
		g.restarted()
	}
	return errStale
}

// isClients reports a cancel, a timeout, a deadlock or a lack of resources, which would have struck the client's statement too.
func isClients(report wire.Report) bool {
	code := report.Code()
	return strings.HasPrefix(code, "57") || strings.HasPrefix(code, "40") || strings.HasPrefix(code, "53") || code == "55P03"
}

// refused takes an error in a recoverable statement.
func (g *guard) refused(report wire.Report) {
	if g.recovery == impossible || g.recovery == byRestart && isClients(report) {
		g.driver.Fail(&driver.Failure{Report: report, At: driver.LastResult})
	} else {
		g.refusal = report
	}
}

// avoidErrors stands in for a recovery where there can be none. It asks, in a way
// that cannot fail, whether the role may run the guard and whether the target is still there.
func (g *guard) avoidErrors() error {
	if g.recovery != impossible {
		return nil
	}
	rows, err := g.Query(catalog.ClosedSQL + ", (" + g.load.Read.ExistsSQL() + ")" + g.bracket.facts.SameRegistriesSQL())
	switch {
	case err != nil:
		return err
	case rows[0][0] != nil || rows[0][1] != nil:
		g.environmentRead = false
		return errStale
	case string(rows[0][3]) != "t", g.bracket.plan != nil && string(rows[0][2]) != strconv.FormatUint(uint64(g.bracket.plan.Target.OID), 10):
		return errStale
	}
	return nil
}

// avoidPolicies drops the plan if row security applies to its target. Planning the
// lock's DELETE could then fail, or lock other tables, where the client's statement would not.
func (g *guard) avoidPolicies() (*reason.Decline, error) {
	sql, decline := g.bracket.plan.TargetPolicies()
	if sql == "" {
		return nil, nil
	}
	rows, err := g.Query(sql)
	if err != nil || string(rows[0][0]) == "t" {
		return nil, err
	}
	g.bracket.plan = nil
	return decline, nil
}

// lockTarget takes the lock that the client's statement is about to. It binds a
// statement, because a pooler may answer a Parse without asking the server.
func (g *guard) lockTarget() {
	first := g.load.First
	route := link.Route{Handler: &driver.Statement{OnError: func(report wire.Report) {
		position := ""
		if report.Field(wire.FieldPosition) != "" && g.bracket.plan.Copy == nil {
			position = strconv.Itoa(1 + utf8.RuneCount(first.SQL[:first.TableStart()]))
		}
		g.refused(report.With(wire.FieldPosition, position))
	}}}
	g.conn.link.Server.SendPrepare(route.Handler, driver.Name, g.bracket.plan.LockSQL(first), nil)
	g.conn.link.Server.SendClose(route, 'P', driver.Name)
	g.conn.link.Server.SendBind(route, driver.Name, driver.Name, link.NoArguments, nil)
	g.conn.link.Server.SendClose(route, 'P', driver.Name)
}

// Query implements catalog.Querier, recoverably.
func (g *guard) Query(sql string) (rows [][][]byte, err error) {
	err = g.recoverable(func() { g.driver.Queue(driver.Statement{SQL: sql, OnRow: driver.Collect(&rows), OnError: g.refused}) })
	return rows, err
}

// untimed is a catalog.Querier outside the client's statement_timeout, which is meant for the client's statement.
type untimed struct{ guard *guard }

func (u untimed) Query(sql string) (rows [][][]byte, err error) {
	g := u.guard
	err = g.recoverable(func() {
		g.driver.QueueCatalogQuery(&g.conn.environment, driver.Statement{SQL: sql, OnRow: driver.Collect(&rows), OnError: g.refused})
	})
	return rows, err
}
