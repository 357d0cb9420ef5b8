package catalog

import (
	"fmt"
	"strings"
)

// Above READ COMMITTED our queries read the catalogs through the transaction's snapshot, while Postgres
// obeys the newest rows. A descriptor's unseen probes tell whether the two could differ. Each gives a catalog's
// name and the xmax of every row that it sees, or NULL where it meets a row that it cannot see.

// Unseen holds queries that name a catalog with a change that the snapshot hides, or give NULL.
// They need index scans: without, or without track_counts, they always name one.
type Unseen struct {
	// All is for when the facts are read or the target is locked. Changeable is what that lock does not settle.
	All, Changeable string
	// Blind names a catalog that the facts rest on and that has no probe.
	Blind string

	rivals string
}

// RivalIndex is what the queries of WithRivals give, in place of a catalog's name.
const RivalIndex = "a parent has a second index on a column of the key"

// WithRivals also raises the alarm if the planner could look a parent up by another index than the key's own.
func (u Unseen) WithRivals() Unseen {
	u.All, u.Changeable = "COALESCE("+u.All+", "+u.rivals+")", "COALESCE("+u.Changeable+", "+u.rivals+")"
	return u
}

var rivalsSQL = alarm([]string{added("pg_index", "indrelid = k", "{parents}", "indrelid"),
	`SELECT '` + RivalIndex + `', NULL FROM @pg_constraint WHERE conrelid = ANY({tree}) AND contype = 'f'
		AND EXISTS (SELECT FROM @pg_index WHERE indrelid = confrelid AND indexrelid <> conindid AND @arrayoverlap(indkey::@int2[], confkey) OFFSET 0)`})

// Probe is a query of Unseen, and the statement that must come just before it.
type Probe struct{ Setup, SQL string }

// unprobed stands for the SQL of a probe that cannot be written.
const unprobed = ""

// changed probes rows that are known by their identity, so that no new one matters.
func changed(catalog, condition string) string {
	return fmt.Sprintf(`SELECT '%s'::@text, xmax FROM @%[1]s WHERE %s`, catalog, condition)
}

// added probes the rows that meet a condition on one of the keys k, and notices new ones: an index has an
// entry for each, which the statistics count whether it is visible or not. The outer counts show that the index was scanned in between.
// An entry of a dead row gives a false alarm, until a scan finds that no snapshot can see it.
func added(catalog, condition, keys string, indexes ...string) string {
	count := func(what string) string {
		var calls []string
		for _, index := range indexes {
			calls = append(calls, `@pg_stat_get_xact_`+what+`('@`+catalog+`_`+index+`_index'::@regclass)`)
		}
		return strings.Join(calls, " OPERATOR(@+) ")
	}
	return fmt.Sprintf(`SELECT '%s'::@text, @unnest(CASE WHEN (s0 < s1) AND ((e1 OPERATOR(@-) e0) = @cardinality(seen)) THEN seen ELSE '{NULL}' END)
		FROM (SELECT %s, %s, ARRAY(SELECT xmax FROM @%[1]s WHERE %[4]s), %[3]s, %[2]s FROM @unnest(%[5]s) k) counts(s0, e0, seen, e1, s1)`,
		catalog, count("numscans"), count("tuples_returned"), condition, keys)
}

// userRowsAdded is added for all that initdb did not make.
func userRowsAdded(catalog string) string {
	return added(catalog, "oid >= k", "'{16384}'::@oid[]", "oid")
}

// meanings is a FROM item of the objects that some names now mean, bare or after any of the statement's qualifiers.
// The to_reg functions use no snapshot. Unlike an index, they are not misled by the tables that a job has dropped or truncated.
func meanings(resolver, names string) string {
	return `(SELECT @` + resolver + `(@concat(prefix, @quote_ident(name)))::@oid FROM @unnest(` + names + `) name, (
			SELECT '' UNION ALL SELECT @concat(@quote_ident(q), '.') FROM @unnest({qualifiers}) q
			WHERE q = 'pg_temp'::@name OR @has_schema_privilege(@to_regnamespace(@quote_ident(q))::@oid, 'USAGE')) prefixes(prefix) OFFSET 0) meanings(meant)`
}

// onlyAdds reports that the load reads no table's rows, so that inheritance cannot matter.
func (s *scope) onlyAdds() bool {
	return s.alone() && !s.lookup.Queries && s.lookup.Events&^OnInsert == 0
}

func (s *scope) hasNames() bool { return len(s.lookup.Names) > 0 }

var (
	unseenRelations = []watch{
		{sql: changed("pg_class", "oid = ANY({relations})"), guarded: always},
		{sql: changed("pg_class", "oid = ANY({code})"), needed: func(s *scope) bool { return !s.alone() }},
		// The fingerprint has a schema's newest name, and the facts have the snapshot's. No lock keeps it from lending that name for a while.
		{sql: changed("pg_namespace", `oid = ANY(ARRAY(SELECT relnamespace FROM @pg_class WHERE oid = ANY({relations})
			UNION ALL SELECT typnamespace FROM @pg_type WHERE oid = ANY({types})))`)},
		{
			sql: `SELECT 'pg_namespace'::@text, NULL::@xid FROM @unnest({qualifiers}) q
				WHERE COALESCE(@to_regnamespace(@quote_ident(q))::@oid, 0::@oid) <> COALESCE((SELECT oid FROM @pg_namespace WHERE nspname = q), 0::@oid)`,
			needed: func(s *scope) bool { return len(s.lookup.Qualifiers) > 0 },
		},
		{
			sql:     `SELECT 'pg_class'::@text, NULL::@xid FROM ` + meanings("to_regclass", "{tableNames}") + ` WHERE meant IS NOT NULL AND meant <> ALL({relations})`,
			guarded: func(s *scope) bool { return !s.hasNames() },
		},
	}

	// A new column changes its table's row in pg_class.
	unseenColumns = []watch{
		{sql: changed("pg_attribute", "attrelid = ANY({withColumns})"), guarded: always},
		{sql: changed("pg_attribute", "attrelid = ANY({code})"), needed: func(s *scope) bool { return !s.alone() }},
		// While the child is locked, only a new name or schema can change what a parent's lookup means. No other session can give a temporary table one.
		{sql: `SELECT 'pg_attribute'::@text, NULL::@xid FROM @pg_attribute WHERE attrelid = ANY({parents}) AND attnum > 0::@int2 AND NOT attisdropped
			AND (@pg_identify_object_as_address('@pg_class'::@regclass, attrelid, attnum)).object_names
				<> ((SELECT ARRAY[(SELECT nspname FROM @pg_namespace WHERE oid = relnamespace), relname, attname]
					FROM @pg_class WHERE oid = attrelid AND relpersistence <> 't')::@text[] COLLATE @"C")`},
	}

	unseenTypes = []watch{
		// A parameter's type may have no row that the snapshot sees.
		{sql: `SELECT 'pg_type'::@text, (SELECT xmax FROM @pg_type WHERE oid = k) FROM @unnest({types}) k`, needed: (*scope).hasTypes},
		{sql: added("pg_constraint", "contypid = k", "{types}", "contypid", "conrelid_contypid_conname"), needed: (*scope).hasTypes},
		{
			sql:    `SELECT 'pg_type'::@text, (SELECT xmax FROM @pg_type WHERE oid = meant) FROM ` + meanings("to_regtype", "{names}") + ` WHERE meant >= 16384::@oid`,
			needed: (*scope).hasNames,
		},
		// Another session's temporary table, named as a variable is, would set off a probe.
		{sql: unprobed, needed: func(s *scope) bool { return len(s.BodyNames) > 0 }},
		{sql: added("pg_constraint", "contypid >= k", "'{16384}'::@oid[]", "contypid", "conrelid_contypid_conname"), needed: func(s *scope) bool { return s.KeepsTypes }},
	}
)

func (s *scope) unseen() (u Unseen) {
	var all, changeable []string
	applies := func(w watch) bool { return w.needed == nil || w.needed(s) }
	for _, d := range descriptors {
		for _, w := range d.watches {
			if d.unseen == nil && applies(w) {
				u.Blind = d.catalog
			}
		}
		for _, w := range d.unseen {
			switch {
			case !applies(w):
			case w.sql == unprobed:
				u.Blind = d.catalog
			case w.guarded != nil && w.guarded(s):
				all = append(all, w.sql)
			default:
				all, changeable = append(all, w.sql), append(changeable, w.sql)
			}
		}
	}
	fill := strings.NewReplacer(append(s.lists(), "{qualifiers}", nameArray(s.lookup.Qualifiers))...).Replace
	u.All, u.Changeable, u.rivals = fill(alarm(all)), fill(alarm(changeable)), fill(rivalsSQL)
	return u
}

// alarm ignores the xmax of a transaction that has rolled back or has yet to commit, as Postgres does.
func alarm(probes []string) string {
	const oldest = `@txid_snapshot_xmin(@txid_current_snapshot())`
	const distance = `((ender::@text::@int8 OPERATOR(@-) ` + oldest + `) & 4294967295)`
	return Qualified(`(SELECT @min(catalog) FILTER (WHERE CASE WHEN ender IS NULL THEN true WHEN ender = '0'::@xid OR (` + distance + ` > 2147483647) THEN false
		ELSE @txid_status(` + oldest + ` OPERATOR(@+) ` + distance + `) = 'committed' END)
		FROM (` + strings.Join(probes, "\nUNION ALL ") + `) probes(catalog, ender))`)
}
