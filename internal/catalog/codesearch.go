package catalog

import (
	"strings"

	"pgsluice/internal/sqlcode"
)

// CodeSearch is what a search of all the database's functions, views and rules has found.
type CodeSearch struct {
	digest string
	// RowVersions names one that uses ctid, xmin or a cursor that locks rows, or is "". A hand-back would move the rows under it.
	RowVersions string
	// SeesCuts says that one reads the current query or catches a cancel, and so could tell a Query from its pieces.
	SeesCuts bool
	// SetsInPlanning says that a function which the planner may call changes a setting. A rollback would leave a new one empty, not unset.
	SetsInPlanning bool
}

const (
	lockingClause = `\mfor\s*(/\*|--|\s(update|share|key|no)\M)` // a comment may hide the rest
	versionInText = `(\m|\\.)(ctid|xmin)\M|\mopen\M.*\mexecute\M|\m(open|cursor)\M.*` + lockingClause
	versionInTree = `:varattno -[12] |:hasForUpdate true`
	// How a stored tree calls current_query and set_config.
	currentQueryCall = `':funcid 817 '`
	setConfigCall    = `':funcid 2078 '`
)

// Conditions for Refresh, about what lies outside the code.
var (
	LockingCursorOpen = Qualified(`EXISTS (SELECT FROM @pg_cursor() WHERE NOT @starts_with(name, 'pgsluice_') AND @texticregexeq(statement, `) + Literal(lockingClause) + `))`
	ForeignTables     = Qualified(`EXISTS (SELECT FROM @pg_foreign_table)`)
	DefaultSeesCuts   = Qualified(`EXISTS (SELECT FROM (SELECT oid, adbin FROM @pg_attrdef UNION ALL SELECT oid, typdefaultbin FROM @pg_type) defaults(oid, tree)
		WHERE oid >= 16384::@oid AND @textregexeq(tree::@text, ` + currentQueryCall + `))`)
)

var (
	codeDigestSQL = "SELECT " + digest([]string{versionsOf(`@pg_proc WHERE oid >= 16384::@oid`), versionsOf(`@pg_rewrite WHERE oid >= 16384::@oid`)})
	codeSearchSQL = codeDigestSQL + Qualified(`,
		@encode(@convert_to(@min(name::@text) FILTER (WHERE @texticregexeq(source, {versionInText}) OR @textregexeq(tree, {versionInTree})), @getdatabaseencoding()), 'escape'),
		@bool_or(@textregexeq(source, {seesCuts}) OR @textregexeq(tree, `+currentQueryCall+`)),
		@bool_or(planned AND (@texticregexeq(source, 'set_config') OR @textregexeq(tree, `+setConfigCall+`)))
		FROM (SELECT proname, prosrc, @concat({atomic}::@text, proargdefaults::@text), provolatile <> 'v' FROM @pg_proc WHERE oid >= 16384::@oid
			UNION ALL SELECT (SELECT relname FROM @pg_class WHERE oid = ev_class), '', ev_action::@text, false FROM @pg_rewrite WHERE oid >= 16384::@oid
		) code(name, source, tree, planned)`)
)

// Refresh searches again if the code has changed, and returns the value of a condition.
func (s *CodeSearch) Refresh(q Querier, major int, condition string) (holds bool, err error) {
	rows, err := q.Query(codeDigestSQL + ", " + condition)
	if err != nil {
		return false, err
	}
	if holds = string(rows[0][1]) == "t"; string(rows[0][0]) == s.digest {
		return holds, nil
	}
	atomic := "NULL"
	if major >= 14 {
		atomic = "prosqlbody"
	}
	rows, err = q.Query(strings.NewReplacer("{atomic}", atomic, "{versionInText}", Literal(versionInText), "{versionInTree}", Literal(versionInTree),
		"{seesCuts}", Literal(sqlcode.CatchesCancel.String()+"|current_query|pg_stat_activity")).Replace(codeSearchSQL))
	if err == nil {
		*s = CodeSearch{digest: string(rows[0][0]), RowVersions: string(rows[0][1]), SeesCuts: string(rows[0][2]) == "t", SetsInPlanning: string(rows[0][3]) == "t"}
	}
	return holds, err
}
