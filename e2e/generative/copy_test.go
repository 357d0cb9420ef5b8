package generative

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

func (g *generator) drawCopy(freeze bool) step {
	b, padded := g.pad(g.drawBatch(false, 3), loadPadding)
	var options, data string
	switch pick(g, "format", "text", "csv", "binary") {
	case "text":
		options = pick(g, "options", "", "(FORMAT text)", "WITH NULL AS '\\N'", "(ENCODING 'UTF8')", "WHERE id % 3 > 0")
		data = g.drawLines(b, "\t", textField)
	case "csv":
		options = pick(g, "options", "CSV", "(FORMAT csv)", "WITH CSV HEADER", "(FORMAT 'csv', HEADER true)",
			"(FORMAT csv, FORCE_NOT_NULL (%s))", "(FORMAT csv, FORCE_NULL (%s))")
		options = strings.ReplaceAll(options, "%s", pick(g, "forced", b.columns...).name)
		if strings.Contains(options, "HEADER") {
			b.rows = slices.Insert(b.rows, 0, b.rows[0])
		}
		data = g.drawLines(b, ",", csvField)
	case "binary":
		options, data = pick(g, "options", "BINARY", "(FORMAT binary)"), binaryStream(b)
	}
	shape := "COPY"
	if freeze {
		shape, options = "COPY FREEZE", withFreeze(options)
	}
	g.markLoad(shape)
	sql := fmt.Sprintf("COPY %s (%s) FROM STDIN %s", g.drawTarget(), names(b.columns), options)
	size := pick(g, "chunk size", 1<<16, 1, 7)
	if padded {
		size += 1000
	}
	chunks := harness.Chunks(data, size)
	protocol := pick(g, "protocol", "simple", "simple", "simple", "extended", "eager", "abandoned")
	s := step{load: true, text: fmt.Sprintf("%s COPY in chunks of %d: %s\n%q", protocol, size, sql, data)}
	switch protocol {
	case "simple":
		s.run = harness.Copy(sql, chunks...)
	case "extended":
		if s.run = harness.ExtendedCopy(sql, chunks...); freeze {
			// FREEZE can be refused before any data is read. The server would then answer an early Sync too.
			s.run = harness.Steps(harness.Flushed(harness.CopyIn, harness.Statement(sql)...),
				harness.Synced(append(harness.CopyData(chunks...), &pgproto3.CopyDone{})...))
		}
	default:
		var end harness.Message = &pgproto3.CopyDone{}
		if protocol == "abandoned" {
			end = &pgproto3.CopyFail{Message: "changed my mind"}
		}
		messages := slices.Concat([]harness.Message{harness.Q(sql)}, harness.CopyData(chunks...), []harness.Message{end})
		s.run = harness.Steps(harness.Send(messages...), harness.Await(harness.Ready))
	}
	return s
}

func withFreeze(options string) string {
	if rest, isList := strings.CutPrefix(options, "("); isList {
		return "(FREEZE on, " + rest
	}
	return "FREEZE " + strings.TrimPrefix(options, "WITH ")
}

// openCopy and finishCopy are the halves of a COPY.
func openCopy(sql string) step {
	return step{text: sql, run: func(r *harness.Run) {
		if r.Run(harness.Send(harness.Q(sql)), harness.Await(harness.CopyIn)).Errors() != nil {
			r.Await(harness.Ready)
		}
	}}
}

func finishCopy(data string) step {
	return step{text: fmt.Sprintf("its data: %q", data), run: func(r *harness.Run) {
		if r.Replies[len(r.Replies)-1].Type == harness.CopyIn {
			r.Send(append(harness.CopyData(data), &pgproto3.CopyDone{})...)
			r.Await(harness.Ready)
		}
	}}
}

func (g *generator) drawLines(b batch, delimiter string, field func(cell) string) string {
	var lines []string
	for _, cells := range b.rows {
		fields := make([]string, len(cells))
		for i, value := range cells {
			fields[i] = field(value)
		}
		lines = append(lines, strings.Join(fields, delimiter))
	}
	ending := pick(g, "line ending", "\n", "\n", "\r\n")
	data := strings.Join(lines, ending) + pick(g, "last line", ending, ending, ending, "", ending+`\.`+ending)
	if delimiter == "\t" && g.chance("bytes by number", 4) {
		data = strings.ReplaceAll(data, "é", `\303\251`) // which the proxy cannot be sure of
	}
	return data
}

func textField(value cell) string {
	if value.null {
		return `\N`
	}
	return strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`).Replace(value.text)
}

func csvField(value cell) string {
	switch {
	case value.null:
		return ""
	case value.text == "" || strings.ContainsAny(value.text, "\",\r\n"):
		return `"` + strings.ReplaceAll(value.text, `"`, `""`) + `"`
	}
	return value.text
}

func binaryStream(b batch) string {
	data := []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	for _, cells := range b.rows {
		data = binary.BigEndian.AppendUint16(data, uint16(len(cells)))
		for _, value := range cells {
			encoded := value.binary()
			length := uint32(len(encoded))
			if value.null {
				length = math.MaxUint32
			}
			data = append(binary.BigEndian.AppendUint32(data, length), encoded...)
		}
	}
	return string(data) + "\xff\xff"
}
