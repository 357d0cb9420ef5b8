// Package upsert sends prepared one-row upserts on partitioned tables straight
// to their leaf, in the client's own connection and transaction.
//
// While the connection is idle it prepares a guarded copy of a hot statement
// for each leaf in use (decide.go, prepare.go). It then slips a Bind of that
// copy in before the client's Execute, and replays through the root if the
// server finds the copy out of date (routed.go).
package upsert

import (
	"cmp"
	"crypto/rand"
	"sync/atomic"

	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/partcache"
	"pgsluice/rewrite"
)

// DefaultMinUses is about the number of routed upserts that repay one round of preparation.
const DefaultMinUses = 100

// cacheCapacity counts relations, indexes and list values: some 30 MB of them.
const cacheCapacity = 200_000

// Config holds the Router's settings.
type Config struct {
	Observe bool // give verdicts and route nothing
	MinUses int  // executions before a statement is looked at; 0 means DefaultMinUses
	Tables  rewrite.TableFilter
	Notices bool // send every verdict to the client too
}

// Router is shared by all connections to one server.
type Router struct {
	config Config
	trees  *partcache.Cache
}

// NewRouter returns a Router with an empty cache.
func NewRouter(config Config) *Router {
	config.MinUses = cmp.Or(config.MinUses, DefaultMinUses)
	return &Router{config: config, trees: partcache.New(cacheCapacity)}
}

// Attach returns the interceptor for a session that has yet to Run.
func (r *Router) Attach(s *session.Session) session.Interceptor {
	c := &conn{Session: s, router: r, withRoutes: map[*statement]bool{}}
	c.names = newNames("pgsluice_" + rand.Text()[:8] + "_")
	c.routed.init(s)
	s.OnCommand(c.commandDone)
	s.FinishWith(c.finishRouted) // a replay comes before all that follows it
	return c
}

// conn is the router's part of one session. It belongs to the client
// goroutine, except for its atomic fields and as routedExecution says.
type conn struct {
	*session.Session
	router *Router
	names  names
	routed routedExecution

	toDecide   []*statement
	withRoutes map[*statement]bool
	optedOut   []*statement // declined for pgsluice.mode, to be looked at again when that changes
	prepared   int          // the number of routes
	toClose    []string     // statements of ours to close at the next decision

	repartitioned atomic.Pointer[[]string] // tables in an ATTACH or DETACH not yet known to be over
	modeMentioned atomic.Bool              // the client has named pgsluice.mode at some time
	modeInDoubt   atomic.Bool              // it may have changed since the routes were prepared
}

// Intercept implements session.Interceptor.
func (c *conn) Intercept(h wire.Header) (handled bool, err error) {
	if h.Type != wire.Bind && h.Type != wire.Query && h.Type != wire.Parse {
		return false, nil
	}
	if c.modeInDoubt.Load() {
		c.reconsiderMode()
	}
	if len(c.toDecide) > 0 || c.repartitioned.Load() != nil {
		if state := c.Server.State(); state.Idle() && state.Usable() {
			c.repartitioned.Store(nil)
			if handled, err := c.decideBefore(h); handled || err != nil {
				return handled, err
			}
		}
	}
	body, err := c.Prefix(h)
	if err != nil {
		return false, err
	}
	if h.Type == wire.Bind {
		return c.bind(h, body)
	}
	return c.watchForChanges(h, body)
}

// bind routes the execution that this Bind starts, or else counts it.
func (c *conn) bind(h wire.Header, body []byte) (handled bool, err error) {
	_, name, _ := wire.BindNames(body)
	client := c.Statement(name)
	if client == nil || len(name) == 0 {
		return false, nil
	}
	var st *statement
	switch known := client.Upsert.(type) {
	case *statement:
		st = known
	case setsMode:
		c.modeInDoubt.Store(true)
		return false, nil
	case nil:
		if len(client.SQL) == 0 {
			return false, nil
		}
		st = &statement{client: client}
		client.Upsert = st
	default:
		return false, nil
	}

	if st.tree != nil && (st.tree.Stale() || !client.Confirmed() || *c.Settings() != *client.Settings) {
		c.forgetTree(st)
		st.backoff = 0
	}
	if st.tree != nil {
		if x, alone := c.peekExecution(h); !alone {
			st.obstacle = pipelined
		} else if r := st.chooseRoute(&x); r != nil {
			return true, c.sendRouted(st, r, &x)
		}
	}
	c.countUnrouted(st)
	return false, nil
}
