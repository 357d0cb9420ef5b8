package upsert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

// KeySource says where an upsert gets the value of one partition key column.
type KeySource struct {
	Parameter int    // counting from 0, or -1 for a constant
	Constant  []byte // in text format; nil for NULL
	Type      catalog.KeyType

	token sqlscan.Token
}

// Judge says why the statement would not be routed, whatever its keys, or returns nil.
func (u *Statement) Judge(root *catalog.Partition) *reason.Decline {
	if found := u.findUnsupported(root.Columns); found != "" {
		return reason.UpsertShape.Because(found)
	}
	if !u.targeted { // then Postgres has no indexes to match up
		return reason.UpsertLittleGain.Because("no conflict target")
	}
	return nil
}

// KeySource finds the value that the statement gives to a column of the root,
// given the types that the server resolved for its parameters. It relies on
// Judge to have ruled out a value that fills any number of columns but one.
func (u *Statement) KeySource(root *catalog.Partition, column string, typ catalog.KeyType, parameters []uint32) (KeySource, *reason.Decline) {
	columns := u.columns
	if columns == nil {
		columns = root.Columns
	}
	if at := slices.Index(columns, column); at >= 0 && at < len(u.values) {
		if source, ok := u.readKey(u.values[at], typ, parameters); ok {
			return source, nil
		}
	}
	return KeySource{}, reason.UpsertKeyExpression.Because("column " + column)
}

// keyCasts are the casts that leave a key as it is, or else fail.
var keyCasts = map[catalog.KeyFamily][]string{
	catalog.IntegerKey:     {"smallint", "int", "integer", "bigint", "int2", "int4", "int8"},
	catalog.DateKey:        {"date"},
	catalog.TimestampKey:   {"timestamp", "timestamp without time zone"},
	catalog.TimestampTZKey: {"timestamptz", "timestamp with time zone"},
	catalog.UUIDKey:        {"uuid"},
	catalog.TextKey:        {"text", "varchar", "character varying"},
}

func (u *Statement) spells(tokens []sqlscan.Token, words []string) bool {
	return slices.EqualFunc(tokens, words, func(t sqlscan.Token, word string) bool { return t.Is(u.sql, word) })
}

// readKey accepts a parameter or a constant, with at most a harmless cast.
func (u *Statement) readKey(value []sqlscan.Token, typ catalog.KeyType, parameters []uint32) (KeySource, bool) {
	if at := slices.IndexFunc(value, func(t sqlscan.Token) bool { return t.Is(u.sql, "::") }); at >= 0 {
		spelt := func(cast string) bool { return u.spells(value[at+1:], strings.Fields(cast)) }
		if !slices.ContainsFunc(keyCasts[typ.Family], spelt) {
			return KeySource{}, false
		}
		value = value[:at]
	}
	if len(value) != 1 {
		return KeySource{}, false
	}
	t, source := value[0], KeySource{Parameter: -1, Type: typ, token: value[0]}
	switch t.Kind {
	case sqlscan.Param:
		n, err := strconv.Atoi(string(u.sql[t.Start+1 : t.End]))
		if err != nil || n < 1 || n > len(parameters) {
			return source, false
		}
		source.Parameter, source.Type = n-1, catalog.KeyTypeOf(parameters[n-1])
		return source, source.Type.Family == typ.Family
	case sqlscan.Number:
		source.Constant = u.sql[t.Start:t.End]
		return source, typ.Family == catalog.IntegerKey
	case sqlscan.String:
		text, ok := t.Text(u.sql, u.standardStrings)
		source.Constant = append([]byte{}, text...)
		return source, ok
	}
	return source, t.Is(u.sql, "null")
}

// Target returns the statement's table as SQL.
func (u *Statement) Target() string {
	if u.Schema == "" {
		return catalog.Identifier(u.Table)
	}
	return catalog.Identifier(u.Schema, u.Table)
}

// LeafSQL returns the statement aimed at the leaf that ends path, with the
// leaf's own name for the constraint if there is one:
//
//	WITH guard INSERT INTO leaf AS root (...) VALUES (...) ON CONFLICT ...
//
// It can be parsed only by the transaction that began at t0.
func (u *Statement) LeafSQL(path []*catalog.Partition, constraint string, t0 time.Time) string {
	rest := string(u.sql)
	if u.Constraint != "" {
		rest = rest[:u.constraint.Start] + " " + catalog.Identifier(constraint) + " " + rest[u.constraint.End:]
	}
	return string(u.comments) + guardedInsert(path, t0) + " AS " + catalog.Identifier(u.alias) + " " + rest
}

// LockSQL returns a statement that is never executed. Parsing or binding it locks the
// table that ends path as an upsert passing through would. It is guarded like LeafSQL.
func LockSQL(path []*catalog.Partition, t0 time.Time) string {
	return guardedInsert(path, t0) + " SELECT WHERE false"
}

// guardedInsert starts a statement that the server cannot parse a second time.
//
// It parses a prepared statement again, at Bind, after any change to a table
// that the statement names; the regclass constants name the ancestors. By then
// "now" is no longer t0, so one of the two ranges is backwards and the Bind
// fails. WITH is analysed first, so that happens before the target is locked.
func guardedInsert(path []*catalog.Partition, t0 time.Time) string {
	var sql strings.Builder
	fmt.Fprintf(&sql, "WITH pgsluice_guard AS (SELECT '[now,%[1]s]'::pg_catalog.tstzrange, '[%[1]s,now]'::pg_catalog.tstzrange",
		t0.UTC().Format("2006-01-02T15:04:05.000000Z"))
	target := path[len(path)-1]
	for _, ancestor := range path[:len(path)-1] {
		fmt.Fprintf(&sql, ", '%d'::pg_catalog.regclass", ancestor.OID)
	}
	return sql.String() + ") INSERT INTO " + catalog.Identifier(target.Schema, target.Name)
}
