// Package bulk runs loads with their foreign keys checked in bulk. It finds
// them among a client's messages, and carries out rewrite's plan inside the
// client's own transaction: see bracket.go.
package bulk

import (
	"bytes"
	"sync/atomic"

	"pgsluice/fkcache"
	"pgsluice/internal/catalog"
	"pgsluice/internal/keyset"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// Config holds the operator's choices.
type Config struct {
	Observe bool // give verdicts, but change nothing
	MinRows int
	Tables  rewrite.TableFilter
	Notices bool // send every client its verdicts
	Budget  *keyset.Budget
}

// Accelerator holds what all connections share.
type Accelerator struct {
	config    Config
	facts     *fkcache.Cache
	histories *histories
}

// NewAccelerator returns an Accelerator with empty caches.
func NewAccelerator(config Config) *Accelerator {
	return &Accelerator{config: config, facts: fkcache.New(), histories: newHistories()}
}

// connection is the Accelerator's state for one session.
type connection struct {
	*Accelerator
	session *session.Session

	// environment is the last one read. It only predicts: each guard reads it again.
	environment catalog.Environment
	// unsettled is set by the server goroutine after a command that may have changed the role or a setting.
	unsettled atomic.Bool
	refusal   refusal
	// passUntil is the position in the client's stream up to which a look ahead found too few rows.
	passUntil int64
	watchers  map[uint64]*sizeWatcher
	trickle   trickle
}

// Attach returns the Interceptor for a session that has not started running.
func (a *Accelerator) Attach(s *session.Session) session.Interceptor {
	c := &connection{Accelerator: a, session: s}
	c.unsettled.Store(true)
	s.OnCommand(func(tag []byte) {
		verb, _, _ := bytes.Cut(tag, []byte(" "))
		switch string(verb) {
		case "SET", "RESET", "DISCARD", "GRANT", "REVOKE", "ALTER", "DROP":
			c.unsettled.Store(true)
		}
	})
	return c
}

// Intercept implements session.Interceptor.
func (c *connection) Intercept(h wire.Header) (handled bool, err error) {
	switch h.Type {
	case wire.Query:
		return c.interceptQuery(h)
	case wire.Bind:
		return c.interceptBind(h)
	case wire.Parse:
		return false, c.beforeParse(h)
	}
	return false, nil
}

// mayBePooled is true until the server has shown the process id that the client was given.
func (c *connection) mayBePooled() bool { return c.environment.PID != c.session.Config.PID }

// mustNotWait reports that part of the client's current batch has gone ahead
// of an outstanding ReadyForQuery. A pooler would take the server away at that
// reply, unless the batch's own Sync has reached it by then.
func (c *connection) mustNotWait() bool {
	return c.mayBePooled() && c.session.State().Unsynced && c.session.AwaitsReady()
}

func dialectOf(s *session.Settings) rewrite.Dialect {
	return rewrite.Dialect{Major: s.Major, StandardStrings: s.StandardStrings, ClientEncoding: s.ClientEncoding, ServerEncoding: s.ServerEncoding}
}
