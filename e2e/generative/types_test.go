package generative

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// keyType pairs a parent column's type with a child's. Keys are numbered from 1 to 9.
type keyType struct {
	parent, child string
	oid           uint32   // of the type whose binary form the child takes
	spellings     []string // formats that turn a number into a key; the parent holds the first
	nearMiss      string   // a format whose key resembles the first, but need not equal it
	setup         string
}

var (
	intSpellings = []string{"%d", " +%d ", "0%d"}
	intType      = keyType{"int", "int", pgtype.Int4OID, intSpellings, "-%d", ""}
	textType     = keyType{"text", "text", pgtype.TextOID, []string{"k\\%d\t\"é',{\n"}, "K\\%d\t\"é',{\n", ""}
	labelType    = keyType{"label", "label", pgtype.TextOID, []string{"v%d"}, "w%d", "CREATE TYPE label AS ENUM (" + labels + ")"}
)

const labels = "'v9', 'v8', 'v7', 'v6', 'v5', 'v4', 'v3', 'v2', 'v1', 'w1', 'w2', 'w3'"

var keyTypes = []keyType{
	intType,
	textType,
	{"bigint", "bigint", pgtype.Int8OID, []string{"-%d000000000000"}, "%d000000000000", ""},
	{"bigint", "smallint", pgtype.Int2OID, intSpellings, "-%d", ""},
	{"int", "bigint", pgtype.Int8OID, intSpellings, "429496729%d", ""},
	{"uuid", "uuid", pgtype.UUIDOID, []string{
		"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1%d", "A0EEBC999C0B4EF8BB6D6BB9BD380A1%d",
	}, "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1%d", ""},
	{"text", "varchar(2)", pgtype.TextOID, []string{"k%d", "k%d  "}, "%d ", ""},
	{"varchar", `text COLLATE "C"`, pgtype.TextOID, []string{"k%d"}, "k%d ", ""},
	{`text COLLATE "C"`, "text", pgtype.TextOID, []string{"k%d"}, "K%d", ""},
	{`varchar COLLATE "POSIX"`, `text COLLATE "C"`, pgtype.TextOID, []string{"é%d"}, "É%d", ""},
	{"text COLLATE caseless", "text COLLATE caseless", pgtype.TextOID, []string{"k%d"}, "K%d", caseless("caseless", "true")},
	// ICU ignores control characters, so the child takes keys for equal that the parent tells apart.
	{"text", "text COLLATE lopsided", pgtype.TextOID, []string{"k%c"}, "K%c", lopsided},
	{"text COLLATE lopsided", "text", pgtype.TextOID, []string{"k%d"}, "K%d", lopsided},
	{"char(4)", "char(3)", pgtype.TextOID, []string{"k%d", "k%d "}, " k%d", ""},
	{"text", "char(4)", pgtype.TextOID, []string{"k%d", "k%d "}, "K%d", ""},
	{"char(4)", "varchar", pgtype.TextOID, []string{"k%d", "k%d   "}, "K%d", ""},
	{"numeric", "numeric", pgtype.NumericOID, []string{"%d.5", "%d.500"}, "%d.51", ""},
	{"numeric", "numeric(5,0)", pgtype.NumericOID, []string{"%d", "%d.4"}, "%d0.5", ""},
	{"numeric", "bigint", pgtype.Int8OID, intSpellings, "-%d", ""},
	{"date", "date", pgtype.DateOID, []string{"2024-01-0%d"}, "2024-02-0%d", ""},
	{"timestamp", "timestamp(0)", pgtype.TimestampOID, []string{
		"2024-01-0%d 10:00:00", "2024-01-0%d 10:00:00.4",
	}, "2024-01-0%d 10:00:00.6", ""},
	{"timestamptz", "timestamptz", pgtype.TimestamptzOID, []string{
		"2024-01-0%d 10:00:00+00", "2024-01-0%d 12:00:00+02",
	}, "2024-01-0%d 10:00:00+02", ""},
	{"timestamptz", "date", pgtype.DateOID, []string{"2024-01-0%d"}, "2024-02-0%d", ""},
	{"bytea", "bytea", pgtype.ByteaOID, []string{`\x005cff0%d`, `\x005CFF0%d`}, `\x005cff0%d00`, ""},
	{"bytea", "bytea", pgtype.ByteaOID, []string{`\x6b3%d`, "k%d"}, "K%d", ""},
	{"float8", "float8", pgtype.Float8OID, []string{"%d.25"}, "%d.26", ""},
	{"citext", "citext", pgtype.TextOID, []string{"Key%d", "kEY%d"}, "Key%d ", "CREATE EXTENSION IF NOT EXISTS citext"},
	labelType,
	// Whether these near misses are present depends on DateStyle, TimeZone and IntervalStyle.
	{"date", "date", pgtype.DateOID, []string{"2024-01-0%d"}, "0%d/02/2024", ""},
	{"timestamptz", "timestamptz", pgtype.TimestamptzOID, []string{"2024-01-0%d 10:00:00+00"}, "2024-01-0%d 10:00:00", ""},
	{"interval", "interval", pgtype.IntervalOID, []string{"-%d days -02:00:00"}, "-%d 2:00:00", ""},
	{"int", "positive", pgtype.Int4OID, intSpellings, "-%d", "CREATE DOMAIN positive AS int CHECK (VALUE > 0)"},
}

// caseless makes a collation that ignores case, if the server has ICU and a condition holds, or else a plain one.
func caseless(name, condition string) string {
	return fmt.Sprintf(`DO $$ BEGIN IF %s AND EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i' AND collname = 'und-x-icu')
		THEN CREATE COLLATION %s (PROVIDER = icu, LOCALE = '@colStrength=secondary', DETERMINISTIC = false);
		ELSE CREATE COLLATION %[2]s FROM "C"; END IF; END $$`, condition, name)
}

// lopsided is for one side of a key. From 18 Postgres refuses that of a nondeterministic collation.
var lopsided = caseless("lopsided", "current_setting('server_version_num')::int < 180000")

// collation is a clause that makes a comparison use the parent's, as the key's own check does.
func (k keyType) collation() string {
	if _, name, named := strings.Cut(k.parent, " COLLATE "); named {
		return " COLLATE " + name
	}
	if strings.Contains(k.child, " COLLATE ") {
		return ` COLLATE "default"`
	}
	return ""
}

// cast is the child's type as a cast spells it.
func (k keyType) cast() string { return strings.Fields(k.child)[0] }

// onlyServerReads reports a type whose constants keep a VALUES list from going as a COPY.
func (k keyType) onlyServerReads() bool {
	return !slices.Contains([]string{"smallint", "int", "bigint", "uuid", "text", "varchar", "varchar(2)"}, k.cast())
}

func (k keyType) key(n int) cell { return cell{text: fmt.Sprintf(k.spellings[0], n), oid: k.oid} }

// cell is one value of a row.
type cell struct {
	text string
	oid  uint32
	null bool
}

func intCell(n int) cell { return cell{text: strconv.Itoa(n), oid: pgtype.Int4OID} }

func (c cell) literal() string {
	if c.null {
		return "NULL"
	}
	return "E'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(c.text) + "'"
}

// constant is literal with no prefix, and with no quotes around an integer. It needs standard_conforming_strings.
func (c cell) constant() string {
	if _, err := strconv.Atoi(c.text); err == nil && !c.null && c.oid != pgtype.TextOID {
		return c.text
	}
	return strings.ReplaceAll(strings.TrimPrefix(c.literal(), "E"), `\\`, `\`)
}

// binary returns the value's binary form, or its text if pgx cannot read that.
func (c cell) binary() []byte {
	if c.null {
		return nil
	}
	if c.oid != pgtype.TextOID {
		var value any
		if codecs.Scan(c.oid, pgtype.TextFormatCode, []byte(strings.TrimSpace(c.text)), &value) == nil {
			if encoded, err := codecs.Encode(c.oid, pgtype.BinaryFormatCode, value, nil); err == nil {
				return encoded
			}
		}
	}
	return append([]byte{}, c.text...)
}

var codecs = pgtype.NewMap()

// param returns the value as harness.Bind takes it.
func (c cell) param(binary bool) any {
	switch {
	case c.null:
		return nil
	case binary:
		return c.binary()
	}
	return c.text
}
