package engine

import (
	"errors"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// setRefusalRest is how long a role that was refused SET is not tried again. Each refusal is an error in the server's log.
const setRefusalRest = 5 * time.Minute

// trySet switches and switches back, recoverably, for a role that only a
// server's hook could allow to. It is the guard's last step, so the role and the
// setting are known, and a load that is declined anyway costs no attempt.
// A success is never remembered: the right can go without a trace in the catalogs.
func (g *guard) trySet() (*reason.Decline, error) {
	if g.recovery == impossible {
		return withoutSet(g.conn.environment, "SET cannot be tried after other statements of a pipeline, outside a transaction block"), nil
	}
	original := g.conn.environment.ReplicationRole
	var shown [][][]byte
	err := g.recoverable(func() {
		for _, sql := range append(catalog.SetStatements(driver.Replica), catalog.SetStatements(original)...) {
			g.driver.Queue(driver.Statement{SQL: sql, OnRow: driver.Collect(&shown), OnError: g.refused})
		}
	})
	switch {
	case errors.Is(err, errStale): // refused, and rolled back
	case err != nil:
		return nil, err
	case string(shown[1][0]) != original:
		return nil, g.driver.FailWith(driver.ErrNotSwitched)
	case string(shown[0][0]) == driver.Replica:
		return nil, nil
	}
	g.conn.engine.setRefusals.Add(roleKey{g.conn.database, g.conn.environment.Role}, time.Now())
	g.conn.environment.MayUseSet = false
	return withoutSet(g.conn.environment, ""), nil
}

func withoutSet(e catalog.Environment, detail string) *reason.Decline {
	e.MayUseSet = false
	decline := rewrite.AdmitEnvironment(e)
	decline.Detail = detail
	return decline
}

type roleKey struct{ database, role string }

func (e *Engine) wasRefusedSet(key roleKey, now time.Time) bool {
	refused, known := e.setRefusals.Get(key)
	return known && now.Sub(refused) < setRefusalRest
}
