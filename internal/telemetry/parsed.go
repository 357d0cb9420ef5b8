package telemetry

import (
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
)

// In text that is not SQL, nothing tells a value from a name. So a group's text
// is shown once the server has parsed it. Before that it is shown only while it
// runs, and only if it looks sound and the server has had time to object.
const (
	notParsed    = "(not parsed)"
	timeToObject = 100 * time.Millisecond
)

// What the server has made of a group's text.
const (
	syntaxUnknown int32 = iota
	syntaxRefused
	syntaxParsed // for good: a later error is about a literal, or comes from a function
)

// doubts reports whether an error may mean that the text was not understood as it was meant.
func (g *group) doubts(sqlState string) bool {
	switch sqlState {
	case "":
		return false
	case pgerrcode.SyntaxError, pgerrcode.CharacterNotInRepertoire, pgerrcode.UntranslatableCharacter,
		pgerrcode.InvalidEscapeSequence, pgerrcode.NonstandardUseOfEscapeCharacter, pgerrcode.StatementTooComplex, pgerrcode.ProtocolViolation:
		return true
	case pgerrcode.UndefinedColumn: // a string in the wrong quotes
		if strings.Contains(g.text, `"`) {
			return true
		}
	}
	return !g.plausible || g.syntax.Load() == syntaxRefused
}

// learn takes in how an execution ended, and reports whether the text may be shown.
func (g *group) learn(sqlState string) bool {
	switch {
	case g.syntax.Load() == syntaxParsed:
	case g.doubts(sqlState):
		g.syntax.CompareAndSwap(syntaxUnknown, syntaxRefused)
		return false
	default:
		g.syntax.Store(syntaxParsed)
	}
	return true
}

// shown is the text of a statement that may not have been counted yet. underway
// says that the server has had it for a while, and has given at most sqlState.
func shown(q Query, underway bool, sqlState string) string {
	g, known := q.Group.(*group)
	if !known {
		return ""
	}
	if syntax := g.syntax.Load(); syntax == syntaxParsed || syntax == syntaxUnknown && underway && g.plausible && !g.doubts(sqlState) {
		return g.text
	}
	return notParsed
}

func (a *activity) statement() string {
	return shown(a.query, a.state == StateActive && time.Since(a.sent) >= timeToObject, "")
}

// unparsedGroup is where all that the server could not parse in this database counts.
func (c *Conn) unparsedGroup() *group {
	key := groupKey{database: c.database}
	if g := c.recorder.groups.find(key); g != nil {
		return g
	}
	return c.recorder.groups.admit(&group{key: key, text: notParsed, database: c.info.Load().Database})
}
