package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Referrers is what the catalogs say about the tables that a DELETE can reach through their keys. It is empty for a load.
type Referrers struct {
	Reached           []uint32 // the target, every table that refers to one which may lose rows, and their partitions
	ReachedPartitions []Inheritance
	ReachedColumns    []Column
	ReachedTriggers   []Trigger // without their names and arguments
	ReachedIndexes    []LeadingColumn
	ReachedCode       []Expression
	References        []Reference

	PublishesChanges bool     // some publication sends updates or deletes
	PartlyPublished  []uint32 // the tables with a row filter or a column list, also an ancestor's, or whose identity a publication may lack
}

// Reference is a foreign key as its parent sees it. A partitioned parent has one for each partition.
type Reference struct {
	OID                    uint32
	Name                   string
	Child, Parent          uint32
	Columns, ParentColumns []int
	Nulled                 []int // the columns that SET NULL lists, if any
	Operators              []Operator
	Action                 string
	Temporal               bool
}

// The values of Reference.Action.
const (
	NoAction   = "a"
	Restrict   = "r"
	Cascade    = "c"
	SetNull    = "n"
	SetDefault = "d"
)

// LeadingColumn is the first column of an index. Its Number is 0 unless that is valid.
type LeadingColumn struct {
	Relation  uint32
	Number    int
	Collation uint32
	// MayConflict says that setting a column to NULL could make the index wait for another transaction's row.
	MayConflict bool
	Plain       bool // the index is a B-tree of all rows, with a built-in operator class
}

// ActsOnDelete reports whether the trigger is the one through which a key follows its parent's deletes.
func (t Trigger) ActsOnDelete() bool {
	return t.Constraint != 0 && slices.Contains(deleteActions, t.Function)
}

// The OIDs of RI_FKey_cascade_del, restrict_del, setnull_del, setdefault_del and noaction_del, which never change.
var deleteActions = []uint32{cascadeDelete, 1648, setNullDelete, 1652, noActionDelete}

const cascadeDelete, setNullDelete, noActionDelete = 1646, 1650, 1654

const (
	actsOnDelete = `tgfoid = ANY('{1646,1648,1650,1652,1654}'::@oid[])`

	// reachSQL starts a query over reach(oid, loses), from the tables in {deleted}. pg_constraint has no index on the parent.
	reachSQL = `WITH RECURSIVE reach(oid, loses) AS (SELECT oid, true FROM @pg_class WHERE oid = ANY({deleted})
		UNION SELECT e.* FROM reach r, LATERAL (SELECT inhrelid, r.loses FROM @pg_inherits WHERE inhparent = r.oid
			UNION ALL SELECT tgconstrrelid, tgfoid = 1646::@oid FROM @pg_trigger WHERE r.loses AND tgrelid = r.oid AND ` + actsOnDelete + ` OFFSET 0) e) `
)

func (s *scope) deletes() bool { return s.lookup.Events == OnDelete }
func (s *scope) reaches() bool { return len(s.Reached) > 0 }

// referrerLists returns the placeholders that only referrerDescriptors use.
func (s *scope) referrerLists() []string {
	deleted, nulled, nullsEqual, generatedIdentities := OIDArray(nil), "NULL", "false", ""
	if s.deletes() {
		deleted = OIDArray(s.Tree)
	}
	if s.lookup.Major >= 15 {
		nulled, nullsEqual = "confdelsetcols", "indnullsnotdistinct"
	}
	if s.lookup.Major >= 18 {
		generatedIdentities = strings.Replace(generatedIdentitiesSQL, "{reached}", OIDArray(s.Reached), 1)
	}
	return []string{"{deleted}", deleted, "{nulled}", nulled, "{nullsEqual}", nullsEqual, "{reached}", OIDArray(s.Reached), "{generatedIdentities}", generatedIdentities}
}

// From 18, a published table refuses every write if its identity has a generated column that is not published.
var generatedIdentitiesSQL = Qualified(`UNION SELECT attrelid::@int8 FROM @pg_attribute WHERE attrelid = ANY({reached}) AND attgenerated <> ''
	AND ((SELECT relreplident FROM @pg_class WHERE oid = attrelid) = 'f'
		OR EXISTS (SELECT FROM @pg_index WHERE indrelid = attrelid AND (indisprimary OR indisreplident) AND attnum = ANY(indkey::@int2[])))`)

var guessReachSQL = Qualified(`SELECT {table}::@oid, ARRAY(` + reachFromTable + `SELECT oid FROM reach),
	` + guessedRestSQL)

var reachFromTable = strings.Replace(reachSQL, "{deleted}", "ARRAY[{table}::@oid]", 1)

// referrerDescriptors need no watch on "reached": a table joins it only by a new trigger or partition of one that is in it.
var referrerDescriptors = []descriptor{{
	catalog: "pg_trigger",
	facts: []reading{
		{field: "reached", scalar: true, needed: (*scope).deletes, sql: `ARRAY(` + reachSQL + `SELECT oid::@int8 FROM reach)`},
		{field: "reachedtriggers", needed: (*scope).reaches, sql: `SELECT tgrelid::@int8 AS relation, tgtype AS type, tgenabled AS enabled,
				tgconstraint::@int8 AS constraint, tgfoid::@int8 AS function, tgdeferrable AS deferrable, CASE WHEN tgisinternal AND tgfoid < 16384::@oid THEN 'yes' END AS internal
			FROM @pg_trigger WHERE tgrelid = ANY({reached}) ORDER BY tgrelid, tgname`},
	},
	watches: []watch{{sql: versionsOf(`@pg_trigger WHERE tgrelid = ANY({reached})`), needed: (*scope).reaches}},
}, {
	// relhasrules outlasts a dropped rule, so it need not change with a new one.
	catalog: "pg_rewrite",
	watches: []watch{{sql: versionsOf(`@pg_rewrite WHERE ev_class = ANY({reached})`), needed: func(s *scope) bool { return s.reaches() && s.MayHaveRules }}},
}, {
	catalog: "pg_inherits",
	facts: []reading{{field: "reachedpartitions", needed: (*scope).reaches,
		sql: `SELECT inhparent::@int8 AS parent, inhrelid::@int8 AS child FROM @pg_inherits WHERE inhparent = ANY({reached})`}},
	watches: []watch{{sql: `SELECT @concat_ws(' ', 'reached', inhparent, inhrelid) FROM @pg_inherits WHERE inhparent = ANY({reached})`, needed: (*scope).reaches}},
}, {
	catalog: "pg_attribute", joins: []string{"pg_collation"},
	facts: []reading{{field: "reachedcolumns", needed: (*scope).reaches, sql: `SELECT attrelid::@int8 AS relation, attnum AS number, attname AS name,
			atttypid::@int8 AS type, atttypmod AS modifier, attgenerated <> '' AS generated, attidentity = 'a' AS alwaysidentity, attcollation::@int8 AS collation,
			CASE WHEN attcollation <> 0::@oid THEN ARRAY(SELECT oid::@int8 FROM @pg_collation WHERE NOT collisdeterministic
				AND oid = ANY(ARRAY[attcollation, (SELECT typcollation FROM @pg_type WHERE oid = atttypid)])) END AS nondeterministic
		FROM @pg_attribute WHERE attrelid = ANY({reached}) AND attnum > 0::@int2 AND NOT attisdropped`}},
	watches: []watch{{needed: (*scope).reaches, sql: `SELECT @concat_ws(' ', 'reached', attrelid, attnum, attname, atttypid, attcollation, attidentity, attgenerated)
		FROM @pg_attribute WHERE attrelid = ANY({reached}) AND attnum > 0::@int2`}},
}, {
	catalog: "pg_constraint", joins: []string{"pg_trigger", "pg_operator"},
	facts: []reading{{field: "references", needed: (*scope).reaches, sql: `SELECT oid::@int8, conname AS name, conrelid::@int8 AS child, confrelid::@int8 AS parent,
			conkey AS columns, confkey AS parentcolumns, {nulled} AS nulled, ` + operators("conpfeqop") + ` AS operators, confdeltype AS action, {temporal} AS temporal
		FROM @pg_constraint WHERE oid = ANY(ARRAY(SELECT tgconstraint FROM @pg_trigger WHERE tgrelid = ANY({reached}) AND ` + actsOnDelete + `))`,
	}, reachedCode(`SELECT 'check', conname, conrelid, conbin FROM @pg_constraint WHERE conrelid = ANY({reached}) AND conbin IS NOT NULL`)},
	watches: []watch{{sql: versionsOf(`@pg_constraint WHERE conrelid = ANY({reached})`), needed: (*scope).reaches}},
}, {
	catalog: "pg_index",
	facts: []reading{{field: "reachedindexes", needed: (*scope).reaches, sql: `SELECT indrelid::@int8 AS relation, CASE WHEN indisvalid THEN indkey[0] END AS number, indcollation[0]::@int8 AS collation,
			indpred IS NULL AND indclass[0] < 16384::@oid AND (SELECT opcmethod FROM @pg_opclass WHERE oid = indclass[0]) = 403::@oid AS plain,
			` + nullMayConflict + ` AS mayconflict
		FROM @pg_index WHERE indrelid = ANY({reached})`,
	}, reachedCode(`SELECT 'index', ''::@name, indrelid, @concat(indexprs, indpred) FROM @pg_index WHERE indrelid = ANY({reached}) AND (indexprs IS NOT NULL OR indpred IS NOT NULL)`)},
	watches: []watch{{
		sql:    `SELECT @concat('reached', indexrelid) FROM @pg_index WHERE indrelid = ANY({reached}) AND (indexprs IS NOT NULL OR indpred IS NOT NULL OR ` + nullMayConflict + `)`,
		needed: (*scope).reaches,
	}, {
		// Any other index can only make a step slower or faster, or as a replica identity let Postgres refuse it as it would its own.
		sql:    `SELECT @concat('reached', indexrelid, indisprimary, indisreplident) FROM @pg_index WHERE indrelid = ANY({reached}) AND indisvalid`,
		needed: (*scope).reaches, guarded: always,
	}},
}, {
	catalog: "pg_attrdef",
	facts:   []reading{reachedCode(`SELECT 'generated column', ''::@name, adrelid, adbin FROM @pg_attrdef WHERE adrelid = ANY({reached}) AND ` + isGenerated)},
	watches: []watch{{sql: versionsOf(`@pg_attrdef WHERE adrelid = ANY({reached})`), needed: (*scope).reaches}},
}, {
	catalog: "pg_partitioned_table",
	facts: []reading{reachedCode(`SELECT 'partition key', ''::@name, partrelid, partexprs FROM @pg_partitioned_table WHERE partrelid = ANY({reached}) AND partexprs IS NOT NULL`).
		when(func(s *scope) bool { return s.reaches() && s.HasPartitioned })},
}, {
	catalog: "pg_statistic_ext",
	facts:   []reading{reachedCode(`SELECT 'statistics', stxname, stxrelid, {statistics} FROM @pg_statistic_ext WHERE stxrelid = ANY({reached})`)},
	watches: []watch{{sql: versionsOf(`@pg_statistic_ext WHERE stxrelid = ANY({reached})`), needed: (*scope).reaches}},
}, {
	catalog: "pg_publication_rel", joins: []string{"pg_publication"},
	facts: []reading{
		{field: "publisheschanges", scalar: true, needed: (*scope).reaches, sql: `EXISTS (SELECT FROM @pg_publication WHERE pubupdate OR pubdelete)`},
		{field: "partlypublished", scalar: true, needed: func(s *scope) bool { return s.reaches() && s.Publishes }, sql: `ARRAY(SELECT c.oid::@int8 FROM @pg_class c WHERE c.oid = ANY({reached})
			AND EXISTS (SELECT FROM @pg_publication_rel WHERE {partial} AND prrelid = ANY(ARRAY(
				WITH RECURSIVE up(oid) AS (SELECT c.oid UNION SELECT inhparent FROM up, @pg_inherits WHERE inhrelid = up.oid) SELECT oid FROM up))) {generatedIdentities})`},
	},
	watches: []watch{{sql: versionsOf(`@pg_publication_rel WHERE oid >= 16384::@oid AND {partial}`), needed: (*scope).reaches, guarded: always}},
}}

const isGenerated = `(SELECT attgenerated FROM @pg_attribute WHERE attrelid = adrelid AND attnum = adnum) <> ''`

func reachedCode(query string) reading {
	r := expressions(query).when((*scope).reaches)
	r.field = "reachedcode"
	return r
}

// ReachedColumn returns a column of a reached table, or nil.
func (r *Referrers) ReachedColumn(relation uint32, number int) *Column {
	i, found := slices.BinarySearchFunc(r.ReachedColumns, Column{Relation: relation, Number: number}, compareColumns)
	if !found {
		return nil
	}
	return &r.ReachedColumns[i]
}

func compareColumns(a, b Column) int {
	return cmp.Or(cmp.Compare(a.Relation, b.Relation), cmp.Compare(a.Number, b.Number))
}

// roleKeyword matches CURRENT_USER, CURRENT_SCHEMA and their like in a stored tree.
var roleKeyword = regexp.MustCompile(`SQLVALUEFUNCTION :op (9|1\d) `)

const currentUserCall = "FUNCEXPR :funcid 745 "

// indexReferrers must come before the trees of Expressions are read. Only SET NULL evaluates a child's code for
// its rows. Without one, what calls no function of the user's is dropped, and costs no further round.
func (f *Facts) indexReferrers() {
	slices.SortFunc(f.ReachedColumns, compareColumns)
	nulls := slices.ContainsFunc(f.References, func(r Reference) bool { return r.Action == SetNull })
	for _, code := range [][]Expression{f.ReachedCode, f.Expressions} {
		for i := 0; nulls && i < len(code); i++ {
			code[i].Tree = roleKeyword.ReplaceAllString(code[i].Tree, currentUserCall)
		}
	}
	for i := range f.ReachedCode {
		f.ReachedCode[i].readTree()
	}
	f.ReachedCode = slices.DeleteFunc(f.ReachedCode, func(e Expression) bool {
		return !nulls && !slices.ContainsFunc(slices.Concat(e.Calls, e.Supports), func(oid uint32) bool { return oid >= FirstUserOID })
	})
}

func (r *Referrers) rows() int {
	return len(r.ReachedPartitions) + len(r.ReachedColumns) + len(r.ReachedTriggers) + len(r.ReachedIndexes) + len(r.ReachedCode) + len(r.References)
}

// followReferrers adds the reached tables, their code and the types of their keys.
func (f *Facts) followReferrers(s *scope) {
	s.Reached = union(f.Reached)
	for i := range f.ReachedCode {
		s.evaluate(&f.ReachedCode[i])
	}
	for _, key := range f.References {
		for i := range key.Columns {
			own, theirs := f.ReachedColumn(key.Child, key.Columns[i]), f.ReachedColumn(key.Parent, key.ParentColumns[i])
			if own != nil && theirs != nil {
				s.Types = append(s.Types, own.Type, theirs.Type, key.Operators[i].Left, key.Operators[i].Right)
			}
		}
	}
}

// nullMayConflict is true of an index, valid or not, in which a row that is set to NULL could meet another.
const nullMayConflict = `indisexclusion OR indisunique AND (indpred IS NOT NULL OR indexprs IS NOT NULL OR {nullsEqual}
	OR EXISTS (SELECT FROM @pg_attribute WHERE attrelid = indrelid AND attnum = ANY(indkey::@int2[]) AND (attgenerated <> '')))`
