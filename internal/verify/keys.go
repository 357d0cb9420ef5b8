package verify

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// foreignKey is one declared constraint. Every name in it is quoted, and qualified where it can be.
type foreignKey struct {
	Name      string
	Child     relation
	Parent    relation
	Columns   []columnPair
	MatchFull bool
	Temporal  bool // the last pair is a PERIOD
	Validated bool
	Enforced  bool
}

type relation struct {
	Name        string
	Schema      string
	Partitioned bool
	SchemaUsage bool
	Unreadable  []string // key columns that this role may not select
	RowSecurity bool
}

// columnPair compares two columns as the constraint does. Casts and Collate are SQL suffixes, or empty.
type columnPair struct {
	Child, Parent         string
	ChildCast, ParentCast string
	Operator, Collate     string
}

// relationSQL describes one side of constraint k, given its table and column-list fields.
const relationSQL = `(
	SELECT json_build_object(
		'Name', format('%%I.%%I', n.nspname, r.relname),
		'Schema', quote_ident(n.nspname),
		'Partitioned', r.relkind = 'p',
		'SchemaUsage', has_schema_privilege(n.oid, 'USAGE'),
		'RowSecurity', row_security_active(r.oid),
		'Unreadable', ARRAY(
			SELECT quote_ident(a.attname) FROM pg_attribute a
			WHERE a.attrelid = r.oid AND a.attnum = ANY (k.%[2]s) AND NOT has_column_privilege(r.oid, a.attnum, 'SELECT')
			ORDER BY a.attnum))
	FROM pg_class r JOIN pg_namespace n ON n.oid = r.relnamespace WHERE r.oid = k.%[1]s)`

// castSQL casts a column to an operator's input type. The catalog name is used because
// the SQL spellings of some types, such as "character", imply a length of one.
const castSQL = `(
	SELECT format('::%%s.%%I', t.typnamespace::regnamespace, t.typname) FROM pg_type t WHERE t.oid = o.%s AND t.oid <> %s.atttypid)`

// Constraints with a conparentid are the per-partition copies of one that is listed. A partition
// whose detach is pending is left out of queries on its parent, so its copy is listed too.
// Older majors lack conperiod, conenforced and inhdetachpending, hence the detour through JSON.
var foreignKeysSQL = `
SELECT json_build_object(
	'Name', quote_ident(k.conname),
	'MatchFull', k.confmatchtype = 'f',
	'Validated', k.convalidated,
	'Temporal', coalesce(to_jsonb(k) -> 'conperiod', 'false'),
	'Enforced', coalesce(to_jsonb(k) -> 'conenforced', 'true'),
	'Child', ` + fmt.Sprintf(relationSQL, "conrelid", "conkey") + `,
	'Parent', ` + fmt.Sprintf(relationSQL, "confrelid", "confkey") + `,
	'Columns', (
		SELECT json_agg(json_build_object(
			'Child', quote_ident(c.attname),
			'Parent', quote_ident(p.attname),
			'ChildCast', ` + fmt.Sprintf(castSQL, "oprright", "c") + `,
			'ParentCast', ` + fmt.Sprintf(castSQL, "oprleft", "p") + `,
			'Operator', format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname),
			'Collate', (
				SELECT format(' COLLATE %s.%I', l.collnamespace::regnamespace, l.collname)
				FROM pg_collation l WHERE l.oid = p.attcollation AND l.oid <> c.attcollation)
		) ORDER BY pair.n)
		FROM unnest(k.conkey, k.confkey, k.conpfeqop) WITH ORDINALITY pair(child, parent, operator, n)
		JOIN pg_attribute c ON c.attrelid = k.conrelid AND c.attnum = pair.child
		JOIN pg_attribute p ON p.attrelid = k.confrelid AND p.attnum = pair.parent
		JOIN pg_operator o ON o.oid = pair.operator))
FROM pg_constraint k JOIN pg_class child ON child.oid = k.conrelid
WHERE k.contype = 'f' AND child.relpersistence <> 't' AND (k.conparentid = 0 OR EXISTS (
	SELECT FROM pg_inherits i JOIN pg_constraint whole ON whole.conrelid = i.inhparent
	WHERE i.inhrelid = k.conrelid AND whole.oid = k.conparentid AND to_jsonb(i) -> 'inhdetachpending' = 'true'))
ORDER BY child.relnamespace::regnamespace::text, child.relname, k.conname`

func listForeignKeys(ctx context.Context, conn *pgx.Conn) (keys []foreignKey, err error) {
	err = readOnly(ctx, conn, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, foreignKeysSQL) // CollectRows returns its error
		keys, err = pgx.CollectRows(rows, pgx.RowTo[foreignKey])
		return err
	})
	return keys, err
}

// orphanSource returns the FROM and WHERE clauses that select the rows that break the key:
//
//	FROM [ONLY] child c WHERE (c.a IS NOT NULL AND|OR ...)
//	AND NOT EXISTS (SELECT FROM [ONLY] parent p WHERE p.a = c.a AND ... [HAVING c.period <@ range_agg(p.period)])
//
// Under MATCH FULL a partly null key is looked up too, and matches nothing.
func (k foreignKey) orphanSource() string {
	var present, equal []string
	for _, pair := range k.Columns {
		// Unlike IS NOT NULL, num_nonnulls does not look inside a value of a composite type.
		present = append(present, "c."+pair.Child)
		equal = append(equal, fmt.Sprintf("p.%s%s %s c.%s%s%s",
			pair.Parent, pair.ParentCast, pair.Operator, pair.Child, pair.ChildCast, pair.Collate))
	}
	needed := len(k.Columns)
	if k.MatchFull {
		needed = 1
	}
	match := strings.Join(equal, " AND ")
	if k.Temporal {
		period := k.Columns[len(k.Columns)-1]
		match += fmt.Sprintf(" HAVING c.%s <@ range_agg(p.%s)", period.Child, period.Parent)
	}
	return fmt.Sprintf("FROM %s c WHERE num_nonnulls(%s) >= %d AND NOT EXISTS (SELECT FROM %s p WHERE %s)",
		k.Child.source(), strings.Join(present, ", "), needed, k.Parent.source(), match)
}

// source leaves out inheritance children, which a foreign key does not cover, but not partitions.
func (r relation) source() string {
	if r.Partitioned {
		return r.Name
	}
	return "ONLY " + r.Name
}

// obstacles says what keeps this role from seeing every key in the table.
func (r relation) obstacles() []string {
	var found []string
	if !r.SchemaUsage {
		found = append(found, "no USAGE right on schema "+r.Schema)
	}
	if len(r.Unreadable) > 0 {
		found = append(found, fmt.Sprintf("no SELECT right on %s (%s)", r.Name, strings.Join(r.Unreadable, ", ")))
	}
	if r.RowSecurity {
		found = append(found, "row security filters "+r.Name)
	}
	return found
}
