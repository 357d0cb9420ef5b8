package bulk

import (
	"maps"

	"pgsluice/internal/script"
	"pgsluice/internal/session"
)

// maxControls bounds the prepared statements remembered for their effect on the transaction.
const maxControls = 1024

// controls says what the client's prepared statements do. It lists only names that
// are, or may still be, other than Plain. Whatever is in doubt is Unreadable.
type controls struct {
	session    *session.Session
	byName     map[string]control
	overflowed bool
}

type control struct {
	statement script.Statement
	change    *session.Fate // of the Parse or Close that gave the name this meaning
	prepares  int64
}

var unreadable = script.Statement{Kind: script.Unreadable}

func (c control) surelyPlain() bool { return c.statement.Kind == script.Plain && c.change.Succeeded() }

// set notes that the client's next message gives the name another meaning.
func (all *controls) set(name []byte, st script.Statement) {
	name = session.ServerName(name)
	old, listed := all.byName[string(name)]
	if st.Kind == script.Plain && (!listed || old.surelyPlain()) {
		delete(all.byName, string(name))
		return
	}
	if !listed && len(all.byName) == maxControls {
		maps.DeleteFunc(all.byName, func(_ string, c control) bool { return c.surelyPlain() })
		if len(all.byName) == maxControls {
			all.overflowed = true
			return
		}
	}
	all.byName[string(name)] = control{statement: st, change: all.session.Follow(), prepares: all.session.Prepares()}
}

// meaning returns what a name stands for. If exact, it waits to learn what became of an earlier batch's Parse.
func (all *controls) meaning(name []byte, exact bool) script.Statement {
	c, listed := all.byName[string(session.ServerName(name))]
	if !listed {
		if all.overflowed {
			return unreadable
		}
		return script.Statement{}
	}
	if exact && !c.change.Answered() && !all.session.SharesBatch(c.change) {
		_, _ = all.session.Server.Wait() // a lost connection comes up again with the message itself
	}
	redefined := len(name) > 0 && c.statement.Kind != script.Plain && c.prepares != all.session.Prepares()
	if redefined || c.change.Answered() && !c.change.Succeeded() || c.statement.Kind == script.Execute {
		return unreadable
	}
	return c.statement
}

// resolve returns what an EXECUTE runs. Any other statement stands for itself.
func (all *controls) resolve(st script.Statement, exact bool) script.Statement {
	if st.Kind == script.Execute {
		return all.meaning([]byte(st.Names[0]), exact)
	}
	return st
}

// blindCommitFinder counts an EXECUTE as a rollback if some prepared statement could be one.
func (all *controls) blindCommitFinder(rollbacks int) *script.BlindCommitFinder {
	f := &script.BlindCommitFinder{OrExecute: all.overflowed, Rollbacks: rollbacks}
	for name := range all.byName {
		kind := all.meaning([]byte(name), true).Kind
		f.OrExecute = f.OrExecute || kind == script.RollbackTo || kind == script.Unreadable
	}
	return f
}
