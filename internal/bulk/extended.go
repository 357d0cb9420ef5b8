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
	watcher *sizeWatcher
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

func (c *connection) interceptBind(h wire.Header) (handled bool, err error) {
	s := c.session
	if s.Client.Position() < c.passUntil {
		return false, nil
	}
	prefix, err := s.Prefix(h)
	if err != nil {
		return false, err
	}
	_, name, _ := wire.BindNames(prefix)
	st := s.Statement(name)
	if st == nil || len(st.SQL) == 0 {
		return false, nil
	}
	p := loadOf(st)
	if c.passesOver(&p.Outline) {
		return false, nil
	}
	threshold := c.threshold(st.SQL, &p.Outline)
	if threshold == notABatch {
		return false, nil
	}
	_, whole, err := s.Inspect(h)
	if err != nil {
		return false, err
	}
	first, complete := c.executionAt(0, st)
	if !complete && whole && s.Client.Buffered() == h.Size && (p.Rows >= c.config.MinRows || p.Rows == statement.UnknownRows && h.Size > 4*c.config.MinRows) {
		s.Client.Patiently(func() { first, complete = c.executionAt(0, st) }) // a large Bind's Execute is worth waiting for
	}

	count, rows := 1, p.Rows
	if complete && rows != statement.UnknownRows {
		var size int
		count, size = c.measureRun(first, p.Rows)
		complete = !c.reusesPortal(first.size) // that message may have come only now
		// A run that must not wait yet is looked at again further on.
		if rows *= count; !c.batches.trying && (rows < threshold || count > 1 && c.mustNotWait()) {
			c.passUntil = s.Client.Position() + int64(size)
		}
	}
	if c.batches.trying && (!complete || rows < threshold) {
		return false, nil
	}
	if rows != statement.UnknownRows && rows < threshold || s.Client.Position() < c.passUntil {
		c.noteSmall(st.SQL, &p.Outline, rows)
		return false, nil
	}
	if p.watcher == nil {
		p.watcher = c.watcher(st.Query, st.SQL, &p.Outline)
	}
	if rows == statement.UnknownRows && !c.mayBeLarge(p.watcher.history, &p.Outline, h.Size+len(st.SQL)) {
		if !complete {
			return true, c.verdicts.PassBind(h, nil, p.watcher)
		}
		return true, c.passExecution(first, p.watcher)
	}

	if p.read == nil && p.decline == nil {
		p.read, p.decline = statement.ReadLoad([]statement.Statement{p.Statement}, st.Types, dialectOf(st.Settings))
	}
	l := &load{
		header: h, kind: kindOf(p.Verb), table: p.watcher.table, query: st.Query, statements: []statement.Statement{p.Statement},
		rows: rows, history: p.watcher.history, read: p.read, decline: p.decline, several: count > 1,
	}
	if c.batches.trying {
		l.batch = c.batches.table(p.Table(st.SQL))
	}
	l.syncFollows = complete && p.Verb != statement.Copy && c.syncAt(first.size)
	if l.several {
		l.kind = "pipeline"
	}
	switch {
	case !whole:
		l.decline = reason.TooLarge.Because("")
	case !complete:
		l.decline = reason.PortalInParts.Because("")
	case first.rowLimit > 0 && p.Returning:
		l.decline = reason.RowLimit.Because("")
	}
	return true, c.try(l, func(a *attempt) adapter {
		return &pipelineAdapter{at: a, prepared: st, first: first, justParsed: s.JustParsed(st)}
	})
}

// measureRun counts the executions that follow first without a pause, and their
// bytes, until it is clear that they make a load. It consumes nothing, so a
// short run is forwarded as it came.
func (c *connection) measureRun(first execution, rowsEach int) (count, size int) {
	count, size = 1, first.size
	for count < 2 || count*rowsEach < c.config.MinRows {
		next, ok := c.executionAt(size, first.statement)
		if !ok {
			break
		}
		count, size = count+1, size+next.size
	}
	return count, size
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

// beforeParse keeps the Parse of a likely load from bringing mustNotWait about.
func (c *connection) beforeParse(h wire.Header) error {
	s := c.session
	if !c.mayBePooled() || s.Server.State().Unsynced || !s.Server.AwaitsReady() {
		return nil
	}
	body, whole, err := s.Inspect(h)
	if err != nil {
		return err
	}
	parse, _ := wire.ViewParse(body)
	switch o := statement.NextOutline(parse.SQL, s.Settings().StandardStrings); {
	case c.passesOver(&o) || !whole:
	case max(o.Rows, 1) >= c.config.MinRows || o.Rows == statement.UnknownRows && !o.Pointed || c.gate.classifier.begunAt == s.Client.Position():
		_, err = s.Server.Wait()
	}
	return err
}
