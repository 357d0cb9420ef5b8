package session

import (
	"bytes"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
)

// maxStatements bounds the prepared statements remembered per connection. A
// forgotten one still works: it is forwarded, untraced by name and unaccelerated.
const maxStatements = 8192

// Statement is one of the client's prepared statements. The unnamed one is reused in place.
type Statement struct {
	Name  string
	Query telemetry.Query
	// SQL is kept only for a statement that may write rows; otherwise it is empty.
	// While no reply is owed, Next may forget SQL, Types and Bulk to make room.
	SQL      []byte
	Types    []byte    // as in wire.ParseView
	Settings *Settings // when it was parsed

	// Bulk and Upsert hold what each accelerator has worked out about SQL. They
	// are cleared when it changes.
	Bulk, Upsert any
	// Watcher is for the executions that no accelerator takes. Each Parse clears it.
	Watcher link.Watcher

	text []byte // SQL, then Types
	used bool   // since the last Tidy

	parseEnd int64 // the position in the client's stream after its Parse, and any Describe straight after that
	accepted *acceptance
}

// acceptance records that the server took a text under a name. It is the Watcher of the Parse.
type acceptance struct {
	named         bool
	redefinitions *atomic.Int64 // the connection's
	at            atomic.Int64  // redefinitions plus one when the server took it, else 0
}

func (a *acceptance) Done(outcome link.Outcome) {
	if outcome.Skipped || outcome.SQLState != "" {
		a.at.Store(0)
	} else {
		a.at.Store(a.redefinitions.Load() + 1)
	}
}

// repetition is the Watcher of a Parse of the text that the name already had. If the server
// skips that, the name means what it did. So it does after an error, unless it is the unnamed statement.
type repetition acceptance

func (r *repetition) Done(outcome link.Outcome) {
	if !outcome.Skipped && (outcome.SQLState == "" || !r.named) {
		(*acceptance)(r).Done(outcome)
	}
}

// Confirmed reports whether the name, if the server still has it, stands for
// SQL. It may have been deallocated. The answer is final only after Wait.
func (st *Statement) Confirmed() bool {
	at := st.accepted.at.Load()
	return at != 0 && (st.Name == "" || at == st.accepted.redefinitions.Load()+1)
}

type statements struct {
	unnamed Statement
	named   *simplelru.LRU[string, *Statement]
	closed  Statement // the one closed last, until the next Sync: the server may skip its Close along with a Parse
	texts   keyset.TextAccount
	// redefinitions counts SQL PREPARE commands, which can give a name another meaning.
	redefinitions atomic.Int64

	parsedLast *Statement

	// The portal bound last is nearly always the one executed next.
	portal      []byte
	portalQuery telemetry.Query
}

func (all *statements) init(budget *keyset.Budget) {
	all.texts = keyset.NewTextAccount(budget)
	all.unnamed.accepted = &acceptance{redefinitions: &all.redefinitions}
	all.named, _ = simplelru.NewLRU(maxStatements, func(_ string, st *Statement) { all.forgetText(st) }) // fails only for a size below 1
}

// Statement returns the client's prepared statement of that name, or nil.
func (s *Session) Statement(name []byte) *Statement {
	st := &s.statements.unnamed
	if len(name) > 0 {
		name = ServerName(name)
		// Get does not keep the key, and a copy would allocate for every Bind.
		if st, _ = s.statements.named.Get(unsafe.String(&name[0], len(name))); st == nil {
			return nil
		}
	}
	st.used = true
	return st
}

// JustParsed reports whether the client's next message comes straight after the statement's Parse.
func (s *Session) JustParsed(st *Statement) bool { return st.parseEnd == s.Client.Position() }

// ParsedLast reports whether no other Parse has followed the statement's.
func (s *Session) ParsedLast(st *Statement) bool { return st == s.statements.parsedLast }

// Prepares counts the SQL PREPARE commands so far.
func (s *Session) Prepares() int64 { return s.statements.redefinitions.Load() }

// ForgetUnnamed records that the client's unnamed statement is gone.
func (s *Session) ForgetUnnamed() {
	s.statements.define(&s.statements.unnamed, wire.ParseView{}, telemetry.Query{}, nil)
}

// ServerName cuts the name of a statement or a portal as the server does.
func ServerName(name []byte) []byte { return name[:min(len(name), sqlscan.MaxNameLength)] }

// remember records a Parse, and returns the Watcher for its outcome.
func (s *Session) remember(parse wire.ParseView, whole bool) (*Statement, link.Watcher) {
	all, settings := &s.statements, s.Settings()
	query := s.Identify(parse.SQL)
	if !whole || !settings.ASCIISafe() || !MayWrite(parse.SQL) {
		parse.SQL, parse.Types = nil, nil
	}
	st, earlier := &all.unnamed, &all.unnamed
	if len(parse.Name) > 0 {
		st = &Statement{Name: string(ServerName(parse.Name)), accepted: &acceptance{named: true, redefinitions: &all.redefinitions}}
		all.close(st.Name)
		earlier = &all.closed
	}
	var watcher link.Watcher = st.accepted
	if len(parse.SQL) > 0 && earlier.Name == st.Name && earlier.holds(parse, settings) {
		st.accepted, watcher = earlier.accepted, (*repetition)(earlier.accepted)
	}
	if st.Name != "" {
		all.closed = Statement{}
		for all.named.Len() > 0 && all.texts.Held()-cap(all.unnamed.text)+len(parse.SQL)+len(parse.Types) > s.Config.InspectLimit {
			all.named.RemoveOldest()
		}
		all.named.Add(st.Name, st)
	}
	all.define(st, parse, query, settings)
	if all.texts.Heavy() {
		s.Tidying.Soon()
	}
	return st, watcher
}

func (st *Statement) holds(parse wire.ParseView, settings *Settings) bool {
	return st.Settings == settings && bytes.Equal(st.SQL, parse.SQL) && bytes.Equal(st.Types, parse.Types)
}

func (all *statements) define(st *Statement, parse wire.ParseView, query telemetry.Query, settings *Settings) {
	st.Query, st.used, st.Watcher = query, true, nil
	if !st.holds(parse, settings) {
		st.Settings, st.Bulk, st.Upsert = settings, nil, nil
		all.keepText(st, parse.SQL, parse.Types)
	}
}

func (all *statements) close(name string) {
	if st, ok := all.named.Peek(name); ok {
		all.closed = *st
		all.named.Remove(name)
	}
}

// MayWrite reports whether sql starts like a statement that an accelerator could take.
func MayWrite(sql []byte) bool {
	scanner := sqlscan.New(sql, true)
	first := scanner.Next()
	return first.Is(sql, "insert") || first.Is(sql, "update") || first.Is(sql, "copy") || first.Is(sql, "merge") || first.Is(sql, "delete") || first.Is(sql, "with")
}
