package checksql

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
)

// Class says how the proxy reads a key column's values out of COPY text.
type Class uint8

// The classes. The text of an Opaque value goes back to the server unread.
const (
	Opaque Class = iota
	Integer
	UUID
	Text
)

// Column is a column of the target that some key uses.
type Column struct {
	Name  string
	Class Class
	Width int // of an Integer, in bytes
	// MaxLength is a varchar's limit, beyond which the server trims spaces, or 0.
	MaxLength int

	number int
	loose  bool // its collation can equate different strings
	keyType
}

// ElementOID is the type of the column's values in a binary array.
func (c *Column) ElementOID() uint32 { return c.oid }

// keyType is a type with its domains peeled off.
type keyType struct {
	oid       uint32
	schemaOID uint32 // 0 for a built-in
	name      string // qualified
	modifier  string // such as (5,0)
	Textual   bool   // its binary form passes through encoding conversion
}

// builtinKeyTypes are those that have a differential test.
var builtinKeyTypes = map[uint32]struct {
	name  string
	class Class
	width int
}{
	pgtype.Int2OID: {"int2", Integer, 2}, pgtype.Int4OID: {"int4", Integer, 4}, pgtype.Int8OID: {"int8", Integer, 8},
	pgtype.UUIDOID: {"uuid", UUID, 0}, pgtype.TextOID: {"text", Text, 0}, pgtype.VarcharOID: {"varchar", Text, 0},
	pgtype.BPCharOID: {name: "bpchar"}, pgtype.NumericOID: {name: "numeric"}, pgtype.DateOID: {name: "date"},
	pgtype.TimestampOID: {name: "timestamp"}, pgtype.TimestamptzOID: {name: "timestamptz"},
	pgtype.TimeOID: {name: "time"}, pgtype.TimetzOID: {name: "timetz"}, pgtype.IntervalOID: {name: "interval"},
	pgtype.ByteaOID: {name: "bytea"}, pgtype.BoolOID: {name: "bool"}, pgtype.BitOID: {name: "bit"}, pgtype.VarbitOID: {name: "varbit"},
	pgtype.Float4OID: {name: "float4"}, pgtype.Float8OID: {name: "float8"},
	pgtype.InetOID: {name: "inet"}, pgtype.CIDROID: {name: "cidr"}, pgtype.MacaddrOID: {name: "macaddr"}, pgtype.Macaddr8OID: {name: "macaddr8"},
}

// varlenaHeader is added to the lengths and precisions stored in a type modifier.
const varlenaHeader = 4

// resolveColumn returns the column of that type, or false if the type is not admitted.
// An enum is not: its values travel as labels, which another transaction can swap meanwhile.
func resolveColumn(facts *catalog.Facts, name string, oid uint32, modifier int32) (Column, bool) {
	for t := facts.Type(oid); t != nil; t = facts.Type(oid) {
		if t.Kind != "d" {
			admitted := t.Name == "citext" && t.Extension == "citext"
			typ := keyType{oid: oid, schemaOID: t.SchemaOID, name: catalog.Identifier(t.Schema, t.Name), Textual: true}
			return Column{Name: name, keyType: typ}, admitted
		}
		oid, modifier = t.Base, t.Modifier
	}
	builtin, admitted := builtinKeyTypes[oid]
	column := Column{Name: name, Class: builtin.class, Width: builtin.width, keyType: keyType{
		oid: oid, name: catalog.Identifier("pg_catalog", builtin.name), Textual: builtin.class == Text || oid == pgtype.BPCharOID,
	}}
	if modifier < 0 {
		return column, admitted
	}
	switch packed := modifier - varlenaHeader; oid {
	case pgtype.VarcharOID:
		column.MaxLength = int(packed)
	case pgtype.BPCharOID:
		column.modifier = fmt.Sprintf("(%d)", packed)
	case pgtype.NumericOID:
		// The scale is the low eleven bits, signed.
		column.modifier = fmt.Sprintf("(%d,%d)", packed>>16&0xffff, (packed&0x7ff^1024)-1024)
	case pgtype.BitOID, pgtype.VarbitOID:
		// A value of the wrong length is refused, never changed.
	case pgtype.IntervalOID:
		// Its fields decide how text is read: '1' is a year in an INTERVAL YEAR, but a second in any cast.
		return column, false
	default:
		column.modifier = fmt.Sprintf("(%d)", modifier)
	}
	return column, admitted
}

// comparison is an equality operator with the casts that Postgres puts on its operands.
type comparison struct {
	operator            string
	leftCast, rightCast string // "" or ::type
	oneToOne            bool   // a right value can equal only one value of a unique left column
	integers            bool   // it is the built-in equality of two integers
	schemas             []uint32
}

func resolveComparison(facts *catalog.Facts, operator catalog.Operator, left, right Column) (comparison, bool) {
	c := comparison{operator: operator.SQL(), schemas: []uint32{operator.SchemaOID, left.schemaOID, right.schemaOID}}
	wantLeft, leftOK := resolveColumn(facts, "", operator.Left, -1)
	wantRight, rightOK := resolveColumn(facts, "", operator.Right, -1)
	c.leftCast = "::" + wantLeft.name
	if wantRight.oid != right.oid {
		c.rightCast = "::" + wantRight.name
	}
	c.oneToOne = operator.Left == operator.Right || wantLeft.Class == Integer
	c.integers = left.Class == Integer && right.Class == Integer && wantLeft.Class == Integer && operator.SchemaOID == catalog.SystemSchemaOID
	return c, leftOK && rightOK
}

// MaxLength returns the limit of a varchar column, or 0.
func MaxLength(facts *catalog.Facts, column *catalog.Column) int {
	resolved, _ := resolveColumn(facts, column.Name, column.Type, column.Modifier)
	return resolved.MaxLength
}

// Reinterpretable reports whether a setting could give a kept value of the column another meaning.
func (c *Column) Reinterpretable(form Form) bool {
	switch c.oid {
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.IntervalOID:
		return form == CopyText
	}
	return false
}
