package engine

import (
	"cmp"
	"errors"
	"time"

	"pgsluice/fkcache"
	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// maxAttempts is how often stale facts are read again before the load is left alone.
const maxAttempts = 4

// errStale says that the server has contradicted what the guard assumed, and that no harm is done.
var errStale = errors.New("the cached facts or settings are out of date")

// guard decides about one load.
type guard struct {
	bracket *Bracket // whose facts, plan and terms it sets
	conn    *Conn
	driver  *driver.Driver
	load    *Load

	recovery    recovery
	restarted   func()
	refusal     wire.Report // of the statements now queued
	lastRefusal string
	// environmentRead says that the Conn's environment is no longer a prediction.
	environmentRead bool
	sourceAsked     bool
}

func (b *Bracket) newGuard(state link.State) *guard {
	return &guard{bracket: b, conn: b.conn, driver: b.Driver, load: &b.load, recovery: recoveryIn(state), restarted: b.load.Source.Restarted}
}

// Guard decides whether the load may run in the bracket. It changes nothing
// but locks, so after a decline the statement can still run natively.
func (b *Bracket) Guard(state link.State) (*reason.Decline, error) {
	if decline := rewrite.AdmitVersion(b.conn.major); decline != nil {
		return decline, nil
	}
	b.inBlock = state.InBlock
	decline, err := b.decide(state)
	if decline == nil && err == nil && b.KeepsKeys() {
		decline = cmp.Or(b.conn.ledger.Admit(state), rewrite.AdmitKeeping(b.conn.environment))
	}
	if decline == nil && err == nil {
		b.phase.enter(admitted)
	}
	return decline, err
}

func (b *Bracket) decide(state link.State) (*reason.Decline, error) {
	batch := b.load.Batch && state.InBlock && b.load.Decline == nil
	if batch {
		a, err := b.conn.run.stillAdmitted(b.Driver, b.load.Read)
		if err != nil {
			return nil, err
		}
		if a != nil {
			b.admission, b.facts, b.plan, b.terms = a, a.facts, a.plan, a.terms
			return b.load.Source.Accepts(a.plan), nil
		}
	}
	if b.conn.Standing() {
		if err := b.conn.switchBack(b.Driver); err != nil {
			return nil, err
		}
	}
	decline, err := b.ask(state)
	if decline == nil && err == nil && batch {
		b.joinRun()
	}
	return decline, err
}

func (b *Bracket) ask(state link.State) (*reason.Decline, error) {
	reconfigured := b.conn.reconfigured.Swap(false)
	defer b.conn.link.WatchClient(b.conn.environment.ClientCheckInterval)()
	g := b.newGuard(state)
	decline, err := g.examine(reconfigured)
	if err != nil {
		b.conn.reconfigured.Store(true)
		return nil, err
	}
	if b.Driver.Cancelled() {
		return nil, b.Driver.FailWith(wire.Cancelled)
	}
	return decline, nil
}

func (g *guard) examine(reconfigured bool) (*reason.Decline, error) {
	if g.load.Decline != nil {
		if !reconfigured {
			return g.load.Decline, nil
		}
		err := g.readEnvironment() // it says whether the client wants to be told
		if errors.Is(err, errStale) {
			err = nil
		}
		return g.load.Decline, err
	}
	for attempt := range maxAttempts {
		if decline, err := g.judge(attempt > 0); !errors.Is(err, errStale) {
			return decline, err
		}
	}
	return reason.CatalogChanging.Because(g.lastRefusal), nil
}

// judge makes a plan from the cached facts if there are any, and has the server confirm it.
func (g *guard) judge(retrying bool) (*reason.Decline, error) {
	stale, facts := g.bracket.facts, g.conn.engine.cache.Get(g.cacheKey())
	if !g.environmentRead && (retrying || facts == nil || rewrite.AdmitEnvironment(g.conn.environment) != nil) {
		if err := g.readEnvironment(); err != nil {
			return nil, err
		}
		facts = g.conn.engine.cache.Get(g.cacheKey())
	}
	// The right to switch is not asked of a load that would gain nothing by it.
	if decline := g.admitEnvironment(); decline != nil && g.environmentRead && decline.Reason != reason.SwitchPrivilege {
		return decline, nil
	}
	if facts != nil && facts != stale {
		return g.confirm(g.makePlan(facts))
	}
	facts, decline, err := g.reloadFacts()
	if errors.Is(err, catalog.ErrTooComplex) {
		return reason.TooManyObjects.Because(""), nil
	} else if facts == nil {
		return decline, err
	}
	if decline := g.makePlan(facts); decline != nil {
		return decline, nil
	}
	return g.confirm(nil)
}

func (g *guard) cacheKey() fkcache.Key {
	return fkcache.NewKey(g.conn.database, g.conn.environment.SearchPath, g.load.Read.Lookup)
}

func (g *guard) readEnvironment() error {
	environment, err := catalog.ReadEnvironment(g, g.conn.major)
	if err == nil {
		g.adopt(environment)
	}
	return err
}

func (g *guard) adopt(e catalog.Environment) {
	e.MayUseSet = e.NeedsSet() && !g.conn.engine.wasRefusedSet(roleKey{g.conn.database, e.Role}, time.Now())
	g.conn.environment, g.environmentRead = e, true
	g.conn.preferencesKnown.Store(true)
}

func (g *guard) admitEnvironment() *reason.Decline {
	e, dialect := g.conn.environment, g.load.Read.Dialect
	if decline := cmp.Or(rewrite.AdmitEnvironment(e), rewrite.AdmitDelete(g.load.Read, e)); decline != nil {
		return decline
	}
	if e.ClientEncoding != dialect.ClientEncoding || e.StandardStrings != dialect.StandardStrings {
		return reason.StalePrepared.Because("client_encoding or standard_conforming_strings")
	}
	return nil
}

// makePlan sets facts, and plan unless it declines.
func (g *guard) makePlan(facts *catalog.Facts) *reason.Decline {
	g.bracket.facts, g.bracket.plan = facts, nil
	if target := facts.Target; target != nil && !g.conn.engine.config.Tables.Allows(target.Schema, target.Name) {
		return reason.TableExcluded.Because("")
	}
	plan, decline := rewrite.NewPlan(g.load.Read, facts)
	if decline != nil && decline.NothingToGain() && g.load.Batch && g.conn.InRun() {
		plan, decline = rewrite.NewKeylessPlan(g.load.Read, facts) // cheaper than taking the bracket down for it each time
	}
	if decline == nil {
		decline = plan.AdmitFreeze(g.bracket.inBlock)
	}
	if decline == nil {
		decline = g.load.Source.Accepts(plan)
	}
	if decline == nil {
		g.bracket.plan = plan
	}
	return decline
}

// confirm asks the server whether the facts behind a plan, or a decline, still hold. It locks
// the target first, and reads the environment, the fingerprints and the role's rights under that lock.
func (g *guard) confirm(predicted *reason.Decline) (*reason.Decline, error) {
	if err := g.avoidErrors(); err != nil {
		return nil, err
	}
	if g.bracket.plan != nil {
		var err error
		if predicted, err = g.avoidPolicies(); err != nil {
			return nil, err
		}
	}
	sql := "SELECT " + g.conn.environment.Columns() + ", " + g.bracket.facts.Changeable.SQL + ", " + g.bracket.facts.Guarded.SQL
	if g.bracket.plan != nil {
		sql += ", " + g.bracket.plan.AdmitColumns()
	}
	locks := g.bracket.plan != nil && !g.conn.engine.config.Observe
	if locks && !g.sourceAsked {
		g.sourceAsked = true
		g.load.Source.Guarding()
	}
	var rows [][][]byte
	err := g.recoverable(func() {
		if locks {
			g.lockTarget()
		}
		g.driver.Queue(driver.Statement{SQL: sql, OnRow: driver.Collect(&rows), OnError: g.refused})
	})
	if err != nil {
		return nil, err
	}

	environment, rest := catalog.ParseEnvironment(g.conn.major, rows[0])
	g.adopt(environment)
	switch decline := g.admitEnvironment(); {
	case decline != nil && (decline.Reason != reason.SwitchPrivilege || predicted == nil || !predicted.NothingToGain()):
		return decline, nil
	case string(rest[0]) != g.bracket.facts.Changeable.Value || string(rest[1]) != g.bracket.facts.Guarded.Value:
		return nil, errStale
	case predicted != nil:
		return predicted, nil
	}
	return g.admit(rest[2:])
}

func (g *guard) admit(rights [][]byte) (*reason.Decline, error) {
	var declines []*reason.Decline
	if g.bracket.terms, declines = g.bracket.plan.Admit(rights, g.load.WholeTransaction); len(declines) > 0 {
		return declines[0], nil
	}
	if decline := rewrite.AdmitSize(g.load.Read, g.conn.environment); decline != nil {
		return decline, nil
	}
	if g.bracket.plan.Referrers != nil {
		if decline := g.admitDelete(); decline != nil {
			return decline, nil
		}
	}
	if decline, err := g.admitSnapshot(); decline != nil || err != nil {
		return decline, err
	}
	if g.bracket.KeepsKeys() {
		if decline, err := g.admitHandBack(); decline != nil || err != nil {
			return decline, err
		}
	}
	if g.conn.environment.NeedsSet() {
		if decline, err := g.trySet(); decline != nil || err != nil {
			return decline, err
		}
	}
	if g.conn.engine.config.Observe {
		return reason.ObserveMode.Because(""), nil
	}
	g.bracket.facts = g.bracket.plan.Closing(g.bracket.facts)
	return nil, nil
}

// admitHandBack looks for what depends on row versions out of the gate's sight.
func (g *guard) admitHandBack() (*reason.Decline, error) {
	switch code, lockingCursor, err := g.searchCode(untimed{g}, catalog.LockingCursorOpen); {
	case err != nil:
		return nil, err
	case lockingCursor:
		return reason.DeferredRowVersions.Because("such a cursor is open"), nil
	case code.RowVersions != "":
		return reason.DeferredRowVersions.Because(code.RowVersions), nil
	}
	return nil, nil
}

func (g *guard) searchCode(q catalog.Querier, condition string) (code catalog.CodeSearch, holds bool, err error) {
	code, _ = g.conn.engine.codeSearches.Get(g.conn.database)
	holds, err = code.Refresh(q, g.conn.major, condition)
	g.conn.engine.codeSearches.Add(g.conn.database, code)
	return code, holds, err
}
