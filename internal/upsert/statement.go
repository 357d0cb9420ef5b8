package upsert

import (
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/session"
	"pgsluice/partcache"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/upsert"
)

const (
	maxPrepared = 512 // statements of ours on one connection, for leaves and the levels between
	maxBatch    = 64  // leaves prepared, and so locked, by one transaction
	maxToDecide = 16
)

// Decisions cost server time, which routed executions earn back. A statement's
// debt is what is unearned, in executions; a decision costs MinUses of them, or
// more. Beyond an allowance, the next decision waits for as many unrouted
// executions as the debt. So routes that keep failing are rebuilt ever more rarely.
// These two count in units of MinUses.
const (
	debtAllowance = 10
	debtLimit     = 1000
)

// While no leaf is wanted, a decision can only discover DDL. The wait for the
// next one doubles each time, between these powers of two times MinUses.
const (
	backoffAfterDecline = 3
	maxBackoff          = 10
)

// Besides a *statement, session.Statement.Upsert may hold one of these marks.
type (
	notUpsert struct{}
	setsMode  struct{}
)

// statement is one of the client's named statements that may be an upsert.
type statement struct {
	client *session.Statement
	upsert *upsert.Statement // nil until it is hot
	types  []byte            // of its parameters, four bytes each; nil until the server is asked

	// Set together by findKeySources, and cleared by forgetTree.
	tree    *partcache.Tree
	sources []upsert.KeySource // one for each of tree.Keys
	row     []catalog.Datum    // likewise; scratch
	routes  map[*partcache.Node]*route
	wanted  []*partcache.Node // leaves that lacked a route since the last decision

	unrouted         int // executions since the last decision
	debt             int
	backoff          int             // decisions since a route was last added; each doubles the wait for the next
	guardFailures    int             // in a row
	obstacle         *reason.Decline // the latest cause of an unrouted execution that preparing cannot remove
	treeSuspectSince time.Time       // when the tree was first suspected of being old, or zero
	verdict          string          // the code last reported
}

// route is a guarded statement on the server: the upsert for a leaf, or the lock for a level above.
type route struct {
	name    string
	node    *partcache.Node
	parent  *route // nil just below the root
	inBlock bool   // routing to this leaf pays inside BEGIN too
	used    bool   // since room was last short
}

var (
	pipelined     = reason.UpsertPipelined.Because("")
	unroutableKey = reason.UpsertKeyValue.Because("")
)

// chooseRoute returns the route for an execution. Without one, it notes what was lacking.
func (st *statement) chooseRoute(x *execution) *route {
	for i, source := range st.sources {
		value, binary, ok := source.Constant, false, true
		if source.Parameter >= 0 {
			value, binary, ok = x.parameter(source.Parameter)
		}
		if !ok || !st.tree.Keys[i].Decode(&st.row[i], value, source.Type, binary) {
			st.obstacle = unroutableKey
			return nil
		}
	}
	leaf := st.tree.Leaf(st.row)
	if r := st.routes[leaf]; r != nil && (r.inBlock || !x.inBlock) {
		return r
	}
	if leaf == nil {
		st.suspectTree(unroutableKey)
	} else if len(st.wanted) < maxBatch && !slices.Contains(st.wanted, leaf) {
		if decline := upsert.JudgeLeaf(leaf.Path(), x.inBlock); decline != nil {
			st.suspectTree(decline)
		} else {
			st.wanted = append(st.wanted, leaf)
		}
	}
	return nil
}

// suspectTree notes an obstacle that DDL unknown to the cache may have removed.
func (st *statement) suspectTree(obstacle *reason.Decline) {
	st.obstacle = obstacle
	if st.treeSuspectSince.IsZero() {
		st.treeSuspectSince = time.Now()
	}
}

// countUnrouted counts an unrouted execution, and asks for a decision when one is due.
func (c *conn) countUnrouted(st *statement) {
	unit := c.router.config.MinUses
	st.unrouted++
	wait := max(unit, st.debt-debtAllowance*unit)
	if len(st.wanted) == 0 {
		wait = max(wait, unit<<st.backoff)
	}
	if st.unrouted < wait || len(c.toDecide) == maxToDecide || slices.Contains(c.toDecide, st) {
		return
	}
	if st.upsert == nil {
		if st.upsert = upsert.Parse(st.client.SQL, st.client.Settings.StandardStrings); st.upsert == nil {
			st.client.Upsert = notUpsert{}
			return
		}
	}
	c.toDecide = append(c.toDecide, st)
}

// addDebt adds to a statement's debt, in tenths of MinUses.
func (c *conn) addDebt(st *statement, tenths int) {
	unit := c.router.config.MinUses
	st.debt = min(st.debt+tenths*unit/10, debtLimit*unit)
}

// stillPrepared reports whether the client's name still stands for the statement.
func (c *conn) stillPrepared(st *statement) bool {
	return c.Statement([]byte(st.client.Name)) == st.client && st.client.Confirmed()
}

// forgetTree drops all that was worked out from a statement's tree.
func (c *conn) forgetTree(st *statement) {
	c.dropRoutes(st)
	st.tree, st.sources, st.row, st.wanted = nil, nil, nil, nil
}

func (c *conn) dropRoutes(st *statement) {
	for _, r := range st.routes {
		c.dropRoute(st, r)
	}
}

func (c *conn) dropRoute(st *statement, r *route) {
	delete(st.routes, r.node)
	c.toClose = append(c.toClose, r.name)
	c.prepared--
	if len(st.routes) == 0 {
		delete(c.withRoutes, st)
	}
}

// makeRoom drops the routes of statements that are gone and, if room is short,
// those unused since it last was. A level is used whenever a leaf below it is.
func (c *conn) makeRoom(roomWanted int) {
	for st := range c.withRoutes {
		if !c.stillPrepared(st) || st.tree.Stale() {
			c.forgetTree(st)
			st.backoff = 0
		}
	}
	if c.prepared+roomWanted <= maxPrepared {
		return
	}
	for st := range c.withRoutes {
		for _, r := range st.routes {
			if !r.used {
				c.dropRoute(st, r)
			}
			r.used = false
		}
	}
}
