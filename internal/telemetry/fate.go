package telemetry

import (
	"slices"
	"strings"
)

// What became of a load's rows.
const (
	FateUncommitted = "uncommitted" // its transaction is still open
	FateCommitted   = "committed"
	FateFailed      = "failed"
	FateRolledBack  = "rolled_back"
	FateUnknown     = "unknown"
)

const maxUnsettled = 1024

// noCommit stands for a SQLSTATE as the cause of a rollback, when the client left with its transaction open.
const noCommit = "no_commit"

func describeCause(cause string) (sqlState, name string) {
	if cause == noCommit {
		return "", cause
	}
	return cause, errorName(cause)
}

// ledger follows a connection's loads and counted rows to the end of their transaction.
// It sees only command tags, errors and ReadyForQuery. A tag does not name its
// savepoint, so where that would matter the fate is unknown. Conn.mu guards it.
type ledger struct {
	history *history
	open    []unsettled

	inBlock    bool
	savepoints int    // at most this many exist: RELEASE and ROLLBACK TO may end several
	failed     bool   // an error came since the last ReadyForQuery
	rolledBack bool   // the last tag was ROLLBACK, which ROLLBACK TO has too
	mayChain   bool   // a statement that was sent may be ROLLBACK AND CHAIN
	mayBeNext  bool   // commands followed such a tag, and only the next ReadyForQuery can show in which transaction
	blind      bool   // tags and errors are no longer seen
	aborted    bool   // the last ReadyForQuery showed a failed block
	cause      string // the error that the client was given, until the transaction is sound again
	script     script
}

// script is the transaction control among the statements of the running load.
type script struct{ commit, rollback, savepoint bool }

// unsettled is work whose transaction is open: a recent load, several of one Decline, or rows of one line.
type unsettled struct {
	entry
	before int  // at most this many savepoints are older than the loads
	doubt  bool // a ROLLBACK TO may have undone them
	spans  bool // some of them may be newer than further savepoints
}

// fateAtVerdict is what is known of a load that has just ended. It needs c.mu.
func (c *Conn) fateAtVerdict(l *LoadReport) string {
	g, s, failed := &c.ledger, c.ledger.script, l.SQLState != ""
	switch last := len(l.Phases) - 1; {
	case l.Kind == "upsert":
		return "" // its verdict is not about one execution
	case c.closed && (last < 0 || l.Phases[last].Name == "commit" || l.Declined != "" || !failed):
		return FateUnknown // the server may have had all that it needed to commit
	case c.closed:
		return FateFailed
	case failed && !g.inBlock && (l.Kind == "do" || l.Kind == "call"):
		return FateUnknown // it may have committed part of its work
	case s.commit && (failed || s.rollback || g.inBlock), s.savepoint && (s.rollback || g.inBlock):
		return FateUnknown // which side of them the load was on is not known
	case failed:
		return FateFailed
	case s.rollback && g.rolledBack:
		return FateRolledBack
	case s.rollback:
		return FateUnknown
	}
	return FateUncommitted
}

func (g *ledger) follow(e entry) {
	if len(g.open) == maxUnsettled && g.savepoints > 0 {
		g.regroup(0, true)
	}
	if g.put(unsettled{entry: e, before: g.savepoints}, false); len(g.open) > maxUnsettled {
		i := max(0, slices.IndexFunc(g.open, func(u unsettled) bool { return u.report != nil })) // a sum stands for more than one load
		g.settle(g.open[i], FateUnknown)
		g.open = slices.Delete(g.open, i, i+1)
	}
}

// put adds to a sum that must share u's fate, or if forced to any of its kind.
func (g *ledger) put(u unsettled, forced bool) {
	for i := len(g.open) - 1; i >= 0 && u.report == nil && (forced || g.open[i].before == u.before); i-- {
		if sum := &g.open[i]; sum.line == u.line && sum.verb == u.verb && sum.decline == u.decline && sum.doubt == u.doubt {
			sum.add(u.amount)
			sum.loads, sum.spans = sum.loads+u.loads, sum.spans || u.spans || sum.before != u.before
			return
		}
	}
	g.open = append(g.open, u)
}

// regroup puts the entries from an index on again, after savepoints have ended, an entry has changed, or to make room.
func (g *ledger) regroup(from int, forced bool) {
	rest := g.open[from:]
	g.open = g.open[:from]
	for _, u := range rest {
		u.before = min(u.before, g.savepoints)
		g.put(u, forced)
	}
}

func (g *ledger) settle(u unsettled, fate string) {
	if u.line != nil {
		u.line.settle(u.verb, u.amount, fate, g.cause)
	} else {
		g.history.settle(u.entry, fate, g.cause)
	}
}

func (g *ledger) sent(q Query) {
	if len(g.open) > 0 && g.savepoints > 0 {
		g.mayChain = g.mayChain || q.Group == nil || strings.Contains(q.Text(), "and chain")
	}
}

func (g *ledger) command(tag []byte) {
	afterRollback := g.rolledBack
	g.rolledBack = false
	switch string(tag) {
	case "BEGIN", "START TRANSACTION":
		if afterRollback {
			g.end(FateRolledBack)
		} else if g.mayBeNext {
			g.end(FateUnknown)
		}
		g.inBlock = true
	case "SAVEPOINT":
		g.savepoints++
		g.script.savepoint = true
	case "RELEASE":
		g.savepoints = max(g.savepoints-1, 0)
		from := len(g.open)
		for from > 0 && g.open[from-1].before > g.savepoints {
			from--
		}
		g.regroup(from, false)
	case "COMMIT":
		g.script.commit = true
		g.end(FateCommitted)
	case "PREPARE TRANSACTION":
		g.script.commit, g.script.rollback = true, true // it can still go either way
		g.end(FateUnknown)
	case "ROLLBACK":
		g.rolledBack, g.script.rollback = true, true
		g.rollBack()
	default:
		g.mayBeNext = g.mayBeNext || afterRollback && g.savepoints > 0
	}
}

// rollBack settles the loads that any ROLLBACK undoes: those that no savepoint is newer than.
func (g *ledger) rollBack() {
	g.inBlock = g.inBlock && g.savepoints > 0
	kept := g.open[:0]
	for _, u := range g.open {
		if u.before == g.savepoints {
			g.settle(u, FateRolledBack)
			continue
		}
		u.doubt = u.doubt || u.before > 0 || u.spans || g.mayChain
		kept = append(kept, u)
	}
	g.open = kept
}

func (g *ledger) ready(status byte) {
	switch {
	case g.blind:
		g.end(FateUnknown)
	case status != 'I':
		g.inBlock, g.mayBeNext = true, false
	case g.failed || g.rolledBack || g.aborted:
		g.end(FateRolledBack)
	case g.inBlock:
		g.end(FateUnknown)
	default:
		g.end(FateCommitted)
	}
	g.failed, g.rolledBack, g.script = false, false, script{}
	if g.aborted = status == 'E'; !g.aborted {
		g.cause = ""
	}
}

func (g *ledger) end(fate string) {
	for _, u := range g.open {
		if u.doubt && fate == FateCommitted || g.mayBeNext {
			g.settle(u, FateUnknown)
		} else {
			g.settle(u, fate)
		}
	}
	clear(g.open)
	g.open, g.inBlock, g.savepoints, g.mayChain, g.mayBeNext = g.open[:0], false, 0, false, false
}

// Command notes the tag of a command that the client completed.
func (c *Conn) Command(tag []byte) { c.locked(func() { c.ledger.command(tag) }) }

// Blind notes that the server's replies are no longer read.
func (c *Conn) Blind() { c.locked(func() { c.ledger.blind = true }) }
