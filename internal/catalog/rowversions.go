package catalog

import "strings"

// A hand-back makes new versions of rows. A ctid or an xmin that was read
// before it then finds nothing, and an open cursor that locks rows skips them.
const (
	lockingClause = `\mfor\s+(update|share|key|no)\M`
	versionInText = `\m(ctid|xmin)\M|\m(open|cursor)\M.*` + lockingClause
	versionInTree = `:varattno -[12] |:hasForUpdate true`
)

// The search reads every function and view, so it is repeated only when their digest has changed.
var rowVersionUseSQL = Qualified(`SELECT digest, CASE WHEN digest <> {known} THEN (
		SELECT @encode(@convert_to(name::@text, @getdatabaseencoding()), 'escape') FROM (
			SELECT proname FROM @pg_proc WHERE oid >= 16384::@oid AND (@texticregexeq(prosrc, {text}) OR @textregexeq({atomic}::@text, {tree}))
			UNION ALL SELECT (SELECT relname FROM @pg_class WHERE oid = ev_class) FROM @pg_rewrite WHERE oid >= 16384::@oid AND @textregexeq(ev_action::@text, {tree})
		) users(name) LIMIT 1) END,
	EXISTS (SELECT FROM @pg_cursor() WHERE NOT @starts_with(name, 'pgsluice_') AND @texticregexeq(statement, {locking}))
	FROM @concat(`) + digest([]string{versionsOf(`@pg_proc WHERE oid >= 16384::@oid`), versionsOf(`@pg_rewrite WHERE oid >= 16384::@oid`)}) + `) digest`

// RowVersionUse is what a search of a database's code has found.
type RowVersionUse struct {
	digest string
	// User names a function or a view that depends on row versions, or is "".
	User string
}

// Refresh brings the result up to date, and reports whether the connection has a cursor open that locks rows.
func (u *RowVersionUse) Refresh(q Querier, major int) (lockingCursor bool, err error) {
	atomic := "NULL"
	if major >= 14 {
		atomic = "prosqlbody"
	}
	rows, err := q.Query(strings.NewReplacer("{known}", Literal(u.digest), "{atomic}", atomic,
		"{text}", Literal(versionInText), "{tree}", Literal(versionInTree), "{locking}", Literal(lockingClause)).Replace(rowVersionUseSQL))
	if err != nil {
		return false, err
	}
	if digest := string(rows[0][0]); digest != u.digest {
		u.digest, u.User = digest, string(rows[0][1])
	}
	return string(rows[0][2]) == "t", nil
}
