package copyscan

import (
	"encoding/binary"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func join(t *rapid.T, pieces ...string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 3).Draw(t, "pieces"), "")
}

const firstMajorWithTextHeader = 15

func drawText(t *rapid.T, columns, major int) (Options, []byte) {
	o := Options{
		Format:    Text,
		Columns:   columns,
		Delimiter: pick[byte](t, "delimiter", '\t', '|', ' ', ','),
		Null:      pick(t, "null", `\N`, "", "a", `\x41`),
		Header:    major >= firstMajorWithTextHeader && rapid.Bool().Draw(t, "header"),
	}
	return o, drawLines(t, o, func() string {
		return join(t, "a", "1", "8", "é", ".", `"`, o.Null, `\N`, `\\`, `\b\f\n\r\t\v`, `\x`, `\x4`, `\x41`, `\7`, `\101`,
			`\501`, `\é`, `\q`, "\\\n", "\\\r", `\`+string(o.Delimiter))
	})
}

func drawCSV(t *rapid.T, columns, _ int) (Options, []byte) {
	flags := rapid.SliceOfN(rapid.Bool(), columns, columns)
	o := Options{
		Format:       CSV,
		Columns:      columns,
		Delimiter:    pick[byte](t, "delimiter", ',', '\t', ';', '.', '\\'),
		Quote:        pick[byte](t, "quote", '"', '\''),
		Escape:       pick[byte](t, "escape", '"', '\\', '\'', ','),
		Null:         pick(t, "null", "", "a", `\N`),
		Header:       rapid.Bool().Draw(t, "header"),
		ForceNull:    flags.Draw(t, "force null"),
		ForceNotNull: flags.Draw(t, "force not null"),
	}
	quote, escape := string(o.Quote), string(o.Escape)
	return o, drawLines(t, o, func() string {
		quoted := join(t, "a", o.Null, "\n", "\r", "\n\\.\n", string(o.Delimiter), escape+quote, escape+escape, escape+"a")
		return join(t, "a", " ", "é", `\`, `\.`, o.Null, quote+o.Null+quote, quote+quoted+quote, quote+quoted+quote)
	})
}

// drawLines makes a well-formed stream, and sometimes damages it.
func drawLines(t *rapid.T, o Options, field func() string) []byte {
	ending := pick(t, "ending", "\n", "\r\n", "\r")
	var lines []string
	for range rapid.IntRange(0, 5).Draw(t, "rows") {
		fields := make([]string, o.Columns)
		for i := range fields {
			fields[i] = field()
		}
		lines = append(lines, strings.Join(fields, string(o.Delimiter)))
	}
	data := strings.Join(lines, ending) + pick(t, "end", ending, "", ending+`\.`+ending, ending+`\.`+ending+"a"+ending)
	return damage(t, []byte(data), "\n", "\r", `\`, `\.`, `\.`+ending, `"`, `\303\251`, string(o.Delimiter))
}

func drawBinary(t *rapid.T, columns, _ int) (Options, []byte) {
	extension := join(t, "\xff\xff", "x")
	data := binary.BigEndian.AppendUint32([]byte(signature), pick[uint32](t, "flags", 0, 1, 0xffff))
	data = append(binary.BigEndian.AppendUint32(data, uint32(len(extension))), extension...)
	for range rapid.IntRange(0, 5).Draw(t, "rows") {
		fields := make([][]byte, columns)
		for i := range fields {
			fields[i] = pick(t, "field", nil, []byte{}, []byte("a"), []byte("\\.\né"))
		}
		data = append(data, binaryRow(fields...)...)
	}
	data = append(data, pick(t, "trailer", "\xff\xff", "")...)
	return Options{Format: Binary, Columns: columns}, damage(t, data, "\x00", "\xff\xff", "\x01")
}

func damage(t *rapid.T, data []byte, insertions ...string) []byte {
	switch at := rapid.IntRange(0, len(data)).Draw(t, "position"); pick(t, "damage", "", "", "", "insert", "cut") {
	case "insert":
		return slices.Insert(data, at, []byte(pick(t, "insertion", insertions...))...)
	case "cut":
		return data[:len(data)-at]
	}
	return data
}
