package bulk

import (
	"bytes"
	"regexp"
	"sync/atomic"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/script"
	"pgsluice/internal/session"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// classifier gives each of the client's messages its class at the gate. When in doubt, that is gate.Other.
type classifier struct {
	session  *session.Session
	engine   *engine.Conn
	controls controls

	// bound is what the portal of the last Bind runs, until the next message but a Describe or a Flush.
	bound     script.Statement
	portal    []byte
	justBound bool
	// strayPortal says that some portal other than Plain was not executed straight after its Bind.
	strayPortal bool
	// begunAt is the position in the client's stream after its last Query with a BEGIN.
	begunAt int64
	begun   bool // and nothing has ended that block, though the server may not have answered
	size    int  // of the message being classified
	// saved says that the transaction has made a savepoint, and queried that it has surely taken its snapshot.
	saved   bool
	queried atomic.Bool
}

// class is what a message is to the gate, and to its transaction.
type class struct {
	message gate.Message
	commits bool // its first statement does
	several bool // it has more than one
	// endsAt is how many link.Outcome.Endings show the transaction to be over, or 0 if none do.
	endsAt int
	// screen is set for a Query whose end has not been read.
	screen *script.BlindCommitFinder
}

// commandDone takes each of the client's tags, on the server's goroutine. One that ends in a count is a query's or DML's.
func (c *classifier) commandDone(tag []byte) {
	if len(tag) > 0 && tag[len(tag)-1] <= '9' {
		c.queried.Store(true)
	}
}

// skip takes a message that will not be classified.
func (c *classifier) skip(h wire.Header) {
	if h.Type != wire.Describe && h.Type != wire.Flush && h.Type != wire.Execute {
		c.strayPortal, c.bound, c.justBound = c.strayPortal || c.bound.Kind != script.Plain, script.Statement{}, false
	}
}

func (c *classifier) classify(h wire.Header) (class, error) {
	c.skip(h)
	c.size = h.Size
	var body []byte
	var err error
	whole := true
	switch h.Type {
	case wire.Query, wire.Parse:
		body, whole, err = c.session.Inspect(h)
	case wire.Bind, wire.Execute, wire.Close, wire.Describe:
		body, err = c.session.Prefix(h)
	}
	if err != nil {
		return class{}, err
	}
	first, rest, _ := wire.CutString(body)
	switch h.Type {
	case wire.Query:
		return c.query(first, whole), nil
	case wire.Parse:
		return class{message: c.parse(body, whole)}, nil
	case wire.Bind:
		name, _, _ := wire.CutString(rest)
		return class{message: c.bind(first, name)}, nil
	case wire.Execute:
		return c.execute(first), nil
	case wire.Describe:
		if name, isStatement := bytes.CutPrefix(first, []byte("S")); isStatement && c.engine.InRun() {
			if st := c.session.Statement(name); st != nil && c.session.JustParsed(st) {
				return class{message: gate.Inert}, nil
			}
		}
	case wire.Close:
		if name, isStatement := bytes.CutPrefix(first, []byte("S")); isStatement {
			c.controls.set(name, script.Statement{})
		}
		return class{message: gate.Inert}, nil
	case wire.Terminate:
		return class{message: gate.Inert}, nil
	case wire.Flush:
		return class{message: gate.Flush}, nil
	case wire.Sync:
		return class{message: gate.Sync}, nil
	case wire.FunctionCall:
		return class{message: gate.Plain}, nil
	}
	return class{message: gate.Preparation}, nil
}

var stringStart = regexp.MustCompile(`'|\$\D`)

func (c *classifier) parse(body []byte, whole bool) gate.Message {
	settings := c.session.Settings()
	parse, valid := wire.ViewParse(body)
	only := script.Only(parse.SQL, whole, settings.StandardStrings)
	c.controls.set(parse.Name, only)
	c.engine.Note(script.Statement{RowVersion: only.RowVersion}) // a load's Execute is never classified
	if !c.engine.InRun() || !whole || !valid || !settings.ASCIISafe() {
		return gate.OtherParse
	}
	st := statement.Statement{SQL: parse.SQL, Outline: statement.NextOutline(parse.SQL, settings.StandardStrings)}
	if !isBatch(&st.Outline) {
		return gate.OtherParse
	}
	read, decline := statement.ReadLoad([]statement.Statement{st}, parse.Types, dialectOf(settings))
	if decline != nil {
		return gate.OtherParse
	}
	return c.engine.ClassOfParse(read, func() bool { return stringStart.Match(parse.SQL) })
}

// bind hands keys back already for a statement that needs that, since its Bind takes the snapshot, and a load takes its Execute along with that.
func (c *classifier) bind(portal, name []byte) gate.Message {
	c.bound, c.portal, c.justBound = c.controls.meaning(name, c.engine.KeepsKeys()), append(c.portal[:0], portal...), true
	if c.messageOf(c.bound) == gate.Other || len(portal) > 0 { // a cursor would skip rows that are handed back later
		return gate.Other
	}
	return gate.Preparation
}

func (c *classifier) execute(portal []byte) class {
	st, adjacent := c.bound, c.justBound && bytes.Equal(portal, c.portal)
	if c.bound, c.justBound = (script.Statement{}), false; !adjacent {
		c.strayPortal, st = c.strayPortal || st.Kind != script.Plain, script.Statement{}
	}
	if c.strayPortal && !adjacent {
		st = unreadable
	}
	return c.alone(st)
}

func (c *classifier) alone(st script.Statement) class {
	switch c.engine.Note(st); st.Kind {
	case script.Begin, script.Commit, script.Rollback:
		c.queried.Store(false)
		if c.begun, c.saved = st.Kind == script.Begin, false; c.begun {
			c.begunAt = c.session.Client.Position() + int64(c.size)
		}
	case script.Unreadable:
		c.begun = false
	case script.Savepoint:
		c.saved = true
	case script.AllDeferred, script.AllImmediate:
		if !c.begun { // any Sync may end the mode
			c.engine.Note(script.Statement{Kind: script.SomeConstraints})
		}
	}
	result := class{message: c.messageOf(st), commits: st.Kind == script.Commit}
	if result.commits || st.Kind == script.Rollback {
		result.endsAt = 1
	}
	return result
}

func (c *classifier) messageOf(st script.Statement) gate.Message {
	switch st.Kind {
	case script.Plain, script.Rollback, script.RollbackTo, script.Savepoint:
		return gate.Plain
	case script.Define:
		if !c.engine.Involves(st.Names) {
			return gate.Plain
		}
	case script.AllDeferred:
		return gate.Defer
	case script.Commit, script.AllImmediate:
		return gate.Due
	}
	return gate.Other // a BEGIN too, which inside a block still applies its options
}

func (c *classifier) query(sql []byte, whole bool) class {
	settings, exact := c.session.Settings(), c.engine.KeepsKeys()
	// The server reports a changed setting late, as after a reload or in a pipeline.
	if !whole || exact && statement.IsScript(sql) && script.Ambiguous(sql) || !settings.ASCIISafe() && !statement.IsASCII(sql) {
		return c.unread(sql, whole)
	}
	if !statement.IsScript(sql) {
		return c.alone(c.controls.resolve(script.Only(sql, true, settings.StandardStrings), exact))
	}
	result, rolledBack, endings, count := class{message: gate.Plain, several: true}, false, 0, 0
	for text, ok := script.Next(sql, 0, settings.StandardStrings); ok; text, ok = script.Next(sql, text.End, settings.StandardStrings) {
		st := c.controls.resolve(text, exact)
		next := c.alone(st)
		if result.endsAt > 0 { // the rest is another transaction's
			continue
		}
		inDoubt, rest := st.Kind == script.Unreadable, class{}
		if exact && inDoubt {
			rest = c.search(sql[text.Start:], endings)
		}
		switch {
		case rolledBack && next.commits, rest.message == gate.BlindCommit:
			next.message = gate.BlindCommit
		case count > 0 && next.message == gate.Due:
			next.message = gate.Other
		}
		if count == 0 || result.message != gate.Due || next.message == gate.BlindCommit { // after a proof only a rollback matters
			result.message = max(result.message, next.message)
		}
		result.commits, count = result.commits || count == 0 && next.commits, count+1
		mayRollBack := st.Kind == script.RollbackTo || inDoubt
		if rolledBack = rolledBack || mayRollBack; mayRollBack || next.endsAt > 0 {
			endings++
		}
		if next.endsAt > 0 && text.Kind != script.Execute { // whose name the script may have given to other SQL
			result.endsAt = endings
		} else if text.Kind == script.Unreadable {
			result.endsAt = rest.endsAt
		}
	}
	return result
}

// unread is for a Query that cannot be lexed, or is too long to be.
func (c *classifier) unread(sql []byte, whole bool) class {
	c.engine.Note(script.Statement{Kind: script.RollbackTo, RowVersion: script.MayNameRowVersion(sql)})
	if !whole || sqlscan.ContainsFold(sql, "constrain") {
		c.engine.Note(unreadable)
	}
	if !c.engine.KeepsKeys() {
		return class{message: gate.Other}
	}
	result := c.search(sql, 0)
	if !whole {
		result.endsAt, result.screen = 0, c.controls.blindCommitFinder(0)
	}
	return result
}

// search classifies the rest of a Query by its words alone, after that many rollbacks to a savepoint.
func (c *classifier) search(sql []byte, rollbacks int) class {
	finder := c.controls.blindCommitFinder(rollbacks)
	if finder.FoundIn(sql) {
		return class{message: gate.BlindCommit}
	}
	return class{message: gate.Other, endsAt: finder.Rollbacks + 1}
}
