package engine

import (
	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// Above READ COMMITTED a fingerprint shows only what the snapshot does. So facts are
// trusted, and shared, only along with a probe that finds no change hidden from them.

// reloadFacts reads the load's facts and shares them. The environment must have been read.
func (g *guard) reloadFacts() (*catalog.Facts, *reason.Decline, error) {
	cache, lookup := g.conn.engine.cache, g.load.Read.Lookup
	if g.conn.environment.ReadCommitted {
		facts, err := cache.Reload(g.cacheKey(), untimed{g}, lookup)
		return facts, nil, err
	}
	facts, err := catalog.ReadFacts(untimed{g}, lookup, &catalog.Common{})
	if err != nil {
		return nil, nil, err
	}
	if decline, err := g.probe(facts.Unseen()); decline != nil || err != nil {
		return nil, decline, err
	}
	cache.Put(g.cacheKey(), facts)
	return facts, nil, nil
}

// admitSnapshot is the guard's last question above READ COMMITTED. It adds a probe to each of the bracket's fingerprints.
func (g *guard) admitSnapshot() (*reason.Decline, error) {
	b, e := g.bracket, g.conn.environment
	if e.ReadCommitted {
		return nil, nil
	}
	if decline := b.plan.AdmitIsolation(e, g.load.WholeTransaction); decline != nil {
		return decline, nil
	}
	if b.plan.Serializable = e.Serializable; e.Serializable { // only now is the level certain
		if decline := g.load.Source.Accepts(b.plan); decline != nil {
			return decline, nil
		}
	}
	unseen := b.facts.Unseen()
	if e.Serializable {
		unseen = unseen.WithRivals()
	}
	if decline, err := g.probe(unseen); decline != nil || err != nil {
		return decline, err
	}
	own := *b.facts
	own.Changeable.Probe, b.facts = rewrite.NewProbe(unseen.Changeable, e), &own
	return nil, nil
}

func (g *guard) probe(unseen catalog.Unseen) (*reason.Decline, error) {
	switch {
	case unseen.Blind != "":
		return reason.IsolationLevel.Because("the snapshot could hide a change to " + unseen.Blind), nil
	case g.recovery == impossible:
		return reason.IsolationLevel.Because("the load follows other statements of a pipeline, outside a transaction block"), nil
	}
	probe, suspect := rewrite.NewProbe(unseen.All, g.conn.environment), ""
	for range 2 { // the first scan clears away the entries of dead rows
		err := g.recoverable(func() {
			g.driver.Queue(driver.Statement{SQL: probe.Setup, OnError: g.refused})
			g.driver.Queue(driver.Statement{SQL: probe.SQL, OnError: g.refused, OnRow: func(row [][]byte) { suspect = string(row[0]) }})
		})
		if err != nil || suspect == "" {
			return nil, err
		}
	}
	if suspect == catalog.RivalIndex {
		return reason.SerializableRead.Because(suspect), nil
	}
	return reason.OldSnapshot.Because(suspect), nil
}
