package bulk

import (
	"bytes"
	"slices"

	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// preparedLoad is what has been worked out about a prepared statement's text.
type preparedLoad struct {
	statement.Statement
	shape   *shape
	read    *statement.Load
	decline *reason.Decline
}

func loadOf(st *session.Statement) *preparedLoad {
	p, _ := st.Bulk.(*preparedLoad)
	if p == nil {
		p = &preparedLoad{Statement: statement.Statement{SQL: st.SQL, Outline: statement.NextOutline(st.SQL, st.Settings.StandardStrings)}}
		st.Bulk = p
	}
	return p
}

// execution is one use of a prepared statement, as consecutive messages:
//
//	[Parse, repeating the unnamed statement] Bind [Describe portal] Execute
type execution struct {
	statement *session.Statement
	bind      wire.BindView // lives until the client's stream is next read
	parses    bool
	describes bool
	rowLimit  int32
	size      int // in bytes
}

func (c *connection) findAtBind(h wire.Header, l *load) (bool, error) {
	s := c.session
	prefix, err := s.Prefix(h)
	_, name, _ := wire.BindNames(prefix)
	st := s.Statement(name)
	if l.size, l.outline.Verb = 0, statement.NotALoad; err != nil || st == nil || len(st.SQL) == 0 || loadOf(st).Verb == statement.NotALoad {
		return false, err
	}
	p := loadOf(st)
	*l = load{header: h, sql: st.SQL, outline: p.Outline, prepared: st, count: 1, rows: p.Rows}
	if _, l.whole, err = s.Inspect(h); err != nil {
		return false, err
	}
	complete := false
	l.first, complete = c.executionAt(0, st)
	if !complete && l.whole && s.Client.Buffered() == h.Size && (p.Rows >= c.config.MinRows || p.Rows == statement.UnknownRows && h.Size > 4*c.config.MinRows) {
		s.Client.Patiently(func() { l.first, complete = c.executionAt(0, st) }) // a large Bind's Execute is worth waiting for
	}
	if !complete || p.Rows == statement.UnknownRows {
		return true, nil
	}
	l.size = l.first.size
	if c.measureRun(l, c.config.MinRows); c.reusesPortal(l.first.size) { // that message may have come only now
		l.first = execution{}
	}
	return true, nil
}

// measureRun counts the executions that follow the first without a pause, until they have
// enough rows. It consumes nothing, so a short run is forwarded as it came.
func (c *connection) measureRun(l *load, enough int) {
	for !l.ended && (l.count < 2 || l.rows < enough) {
		next, ok := c.executionAt(l.size, l.prepared)
		if !ok {
			l.slow = c.session.Client.HeldTooLong()
			l.ended = !l.slow
			return
		}
		l.count, l.rows, l.size, l.several = l.count+1, l.rows+l.outline.Rows, l.size+next.size, true
	}
}

func (c *connection) examineExecution(l *load) {
	st, p := l.prepared, loadOf(l.prepared)
	l.statements = []statement.Statement{p.Statement}
	if p.read == nil && p.decline == nil {
		p.read, p.decline = statement.ReadLoad(l.statements, st.Types, dialectOf(st.Settings))
	}
	l.read, l.decline = p.read, p.decline
	l.syncFollows = l.first.size > 0 && p.Verb != statement.Copy && c.syncAt(l.first.size)
	switch {
	case !l.whole:
		l.decline = reason.TooLarge.Because("")
	case l.first.size == 0:
		l.decline = reason.PortalInParts.Because("")
	case l.first.rowLimit > 0 && p.Returning:
		l.decline = reason.RowLimit.Because("")
	}
}

// parsedAlone reports that the client has sent nothing since its last Sync but the Parse of this, its unnamed statement.
func (c *connection) parsedAlone(st *session.Statement) bool {
	return st != nil && st.Name == "" && c.session.JustParsed(st) && c.loneParseEnd == c.session.Client.Position()
}

// parseAgain is for the unnamed statement after we have ended its transaction. Its locks are gone, and a pooler may have changed servers.
func (c *connection) parseAgain(st *session.Statement) {
	if st != nil && st.Name == "" && c.mayBePooled() || c.parsedAlone(st) {
		c.session.Server.SendParse(c.session.Server.ErrorsOnly(), "", st.Types, st.SQL)
	}
}

// executionAt reads an execution of like's text at offset in the client's stream.
func (c *connection) executionAt(offset int, like *session.Statement) (e execution, ok bool) {
	s, start := c.session, offset
	h, body, ok := s.Client.Ahead(offset, s.Config.InspectLimit)
	next := func() {
		offset += h.Size
		h, body, ok = s.Client.Ahead(offset, s.Config.InspectLimit)
	}
	if ok && h.Type == wire.Parse {
		parse, valid := wire.ViewParse(body)
		unnamed := s.Statement(nil)
		if !valid || len(parse.Name) > 0 || !bytes.Equal(parse.SQL, unnamed.SQL) || !bytes.Equal(parse.Types, unnamed.Types) {
			return execution{}, false
		}
		e.parses = true
		next()
	}
	if !ok || h.Type != wire.Bind {
		return execution{}, false
	}
	portal, name, _ := wire.BindNames(body)
	if e.statement = s.Statement(name); len(portal) > 0 || e.parses && len(name) > 0 || !sameText(e.statement, like) {
		return execution{}, false
	}
	bindAt, bindHeader := offset, h
	if next(); ok && h.Type == wire.Describe && string(body) == "P\x00" {
		e.describes = true
		next()
	}
	if !ok || h.Type != wire.Execute {
		return execution{}, false
	}
	if portal, e.rowLimit, ok = wire.ViewExecute(body); !ok || len(portal) > 0 {
		return execution{}, false
	}
	if e.size = offset + h.Size - start; c.reusesPortal(start + e.size) {
		return execution{}, false
	}
	body, _ = s.Client.Body(bindAt, bindHeader) // buffered already, but perhaps moved
	if e.bind, ok = wire.ViewBind(body); !ok {
		return execution{}, false
	}
	return e, true
}

// reusesPortal reports whether the message at offset, if it has come, describes
// or executes the portal that has just run. Ours would answer differently.
func (c *connection) reusesPortal(offset int) bool {
	client := c.session.Client
	if client.Buffered() <= offset+wire.HeaderSize {
		return false
	}
	start, _ := client.Peek(offset, wire.HeaderSize+1)
	return start[0] == wire.Execute || start[0] == wire.Describe && start[wire.HeaderSize] == 'P'
}

// syncAt reports whether a Sync has come, and stands at offset.
func (c *connection) syncAt(offset int) bool {
	if c.session.Client.Buffered() < offset+wire.HeaderSize {
		return false
	}
	h, err := c.session.Client.Header(offset)
	return err == nil && h.Type == wire.Sync && h.Size == wire.HeaderSize
}

// sameText reports whether one plan serves both statements. A driver may
// prepare one text several times, as its values' types change.
func sameText(a, b *session.Statement) bool {
	return a == b || a != nil && bytes.Equal(a.SQL, b.SQL) && *a.Settings == *b.Settings &&
		slices.Equal(statement.UserTypes(a.Types), statement.UserTypes(b.Types))
}

// beforeParse notes a Parse that begins its batch, and keeps that of a likely load from bringing mustNotWait about.
func (c *connection) beforeParse(h wire.Header) error {
	s := c.session
	if s.Server.State().Unsynced {
		return nil
	}
	if c.loneParseEnd = s.Client.Position() + int64(h.Size); !c.mayBePooled() || !s.Server.AwaitsReady() {
		return nil
	}
	body, whole, err := s.Inspect(h)
	if err != nil {
		return err
	}
	parse, _ := wire.ViewParse(body)
	switch o := statement.NextOutline(parse.SQL, s.Settings().StandardStrings); {
	case o.Verb == statement.NotALoad || !whole:
	case c.gate.classifier.begunAt == s.Client.Position() || c.mayPay(parse.SQL, &o, o.Rows):
		_, err = s.Server.Wait()
	}
	return err
}
