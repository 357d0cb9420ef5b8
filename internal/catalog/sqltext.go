package catalog

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

var qualifier = func() *strings.Replacer {
	pairs := []string{"@", "pg_catalog."}
	for _, operator := range []string{"=", "<>", "<=", ">=", "<", ">", "&", "->>"} {
		pairs = append(pairs, " "+operator+" ", " OPERATOR(pg_catalog."+operator+") ")
	}
	return strings.NewReplacer(pairs...)
}()

// Qualified expands a SQL template so that no search_path can redirect it:
// @name becomes pg_catalog.name, and a common operator between spaces becomes
// OPERATOR(pg_catalog.…), all of one precedence. Substitute names afterwards, never before.
func Qualified(template string) string {
	return qualifier.Replace(template)
}

// Identifier quotes a name, or the parts of a qualified one.
func Identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// Literal quotes a string so that it reads the same whatever standard_conforming_strings is.
func Literal(s string) string { return "E'" + literalEscapes.Replace(s) + "'" }

// OIDArray returns a constant of type oid[].
func OIDArray(oids []uint32) string {
	text := []byte("'{")
	for i, oid := range oids {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendUint(text, uint64(oid), 10)
	}
	return string(text) + "}'::pg_catalog.oid[]"
}

func nameArray(names []string) string {
	quoted := make([]string, len(names))
	escapes := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for i, name := range names {
		quoted[i] = `"` + escapes.Replace(name) + `"`
	}
	return Literal("{"+strings.Join(quoted, ",")+"}") + "::pg_catalog.name[]"
}
