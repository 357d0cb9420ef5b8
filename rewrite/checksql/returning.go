package checksql

import (
	"fmt"
	"hash/crc32"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/statement"
)

// Returning is the hidden RETURNING through which a load shows the rows that it stores.
type Returning struct {
	Rows  Rows
	Load  *statement.Load
	Facts *catalog.Facts
}

// StoredColumns is how many columns Suffix adds.
func (r Returning) StoredColumns() int {
	if r.Rows.Target.Partitioned() {
		return len(r.Rows.Columns) + 2 + r.UnchangedFlags()
	}
	return len(r.Rows.Columns) + 1 + r.UnchangedFlags()
}

// Suffix goes after the last token of s, so that every position in an error stays the same.
func (r Returning) Suffix(s *statement.Statement) string {
	target := r.targetIn(s)
	list := strings.Join(r.Rows.stored(target), ", ")
	for _, key := range r.Rows.Keys[:r.UnchangedFlags()] {
		list += ", " + r.unchangedSQL(key, target)
	}
	// A pooler may keep a statement prepared under its text, which must then change along with its result's types.
	list += " /* " + r.Facts.Changeable.Value + " " + r.Facts.Guarded.Value + " */"
	if s.Returning {
		return " , " + list
	}
	return " RETURNING " + list
}

// targetIn returns how the clauses of s refer to its target. FROM may hold a namesake from another schema.
func (r Returning) targetIn(s *statement.Statement) string {
	target, _ := s.Target(s.SQL)
	if s.Verb != statement.Insert && !target.Aliased {
		return r.Rows.Target.SQL()
	}
	return catalog.Identifier(target.Alias)
}

// EnclosedColumnsSQL is the statement's. The comment keeps a pooler from reusing a parse that DDL has outdated, which the server would refuse.
func (r Returning) EnclosedColumnsSQL(s *statement.Statement) string {
	sql := s.EnclosedColumnsSQL(r.Load.Dialect.StandardStrings)
	if sql == "" {
		return ""
	}
	return fmt.Sprintf("%s /* %x */", sql, crc32.ChecksumIEEE([]byte(r.Facts.Guarded.Value+r.Facts.Changeable.Value)))
}

// EnclosedSQL is the statement's, with the stored columns.
func (r Returning) EnclosedSQL(s *statement.Statement, returned []string, columns int) string {
	standardStrings := r.Load.Dialect.StandardStrings
	return s.EnclosedSQL(standardStrings, returned, columns, r.Suffix(s.Enclosed(standardStrings)), r.StoredColumns())
}

// IsStored tells, by their last StoredColumns values, the stored rows of EnclosedSQL from the query's.
func (r Returning) IsStored(values [][]byte) bool { return values[len(r.Rows.Columns)] != nil }
