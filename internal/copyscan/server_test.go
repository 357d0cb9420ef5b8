package copyscan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/seeded"
)

var columnNames = []string{"a", "b", "c"}

// oracle loads streams into a real server and reads back what it stored.
type oracle struct {
	conn           *pgconn.PgConn
	major          int
	accepted, sure int
}

func newOracle(t testing.TB) *oracle {
	db := testdb.New(t, "CREATE UNLOGGED TABLE t (n serial, a text, b text, c text)")
	return &oracle{conn: db.Connect(t).PgConn(), major: db.Server.Major}
}

func statement(o Options) string {
	options := []string{"FORMAT " + map[Format]string{Text: "text", CSV: "csv", Binary: "binary"}[o.Format]}
	if o.Format != Binary {
		options = append(options, fmt.Sprintf("DELIMITER $$%c$$, NULL $$%s$$", o.Delimiter, o.Null))
	}
	if o.Format == CSV {
		options = append(options, fmt.Sprintf("QUOTE $$%c$$, ESCAPE $$%c$$", o.Quote, o.Escape))
	}
	if o.Header {
		options = append(options, "HEADER")
	}
	for option, flags := range map[string][]bool{"FORCE_NULL": o.ForceNull, "FORCE_NOT_NULL": o.ForceNotNull} {
		var names []string
		for column, set := range flags {
			if set {
				names = append(names, columnNames[column])
			}
		}
		if names != nil {
			options = append(options, fmt.Sprintf("%s (%s)", option, strings.Join(names, ", ")))
		}
	}
	return fmt.Sprintf("COPY t (%s) FROM STDIN (%s)", strings.Join(columnNames[:o.Columns], ", "), strings.Join(options, ", "))
}

// compare fails if the reader is sure of anything but what the server stored, or depends on chunking.
func (s *oracle) compare(t rapid.TB, o Options, wanted []int, data []byte, sizes []int) {
	o.ServerMajor = s.major
	got, sure := read(o, wanted, data, sizes...)
	if whole, wholeSure := read(o, wanted, data, len(data)); wholeSure != sure || !slices.Equal(whole, got) {
		t.Fatalf("%q\nwhole: %v, sure=%v\nin chunks: %v, sure=%v", data, whole, wholeSure, got, sure)
	}
	ctx := context.Background()
	if _, err := s.conn.CopyFrom(ctx, bytes.NewReader(data), statement(o)); err != nil {
		if _, refused := errors.AsType[*pgconn.PgError](err); !refused {
			t.Fatalf("%v", err)
		}
		return
	}
	const drain = "WITH d AS (DELETE FROM t RETURNING *) SELECT a, b, c FROM d ORDER BY n"
	stored := s.conn.ExecParams(ctx, drain, nil, nil, nil, nil).Read()
	if stored.Err != nil {
		t.Fatalf("%v", stored.Err)
	}
	if s.accepted++; !sure {
		return
	}
	s.sure++
	var want []string
	for _, row := range stored.Rows {
		var fields [][]byte
		for _, column := range wanted {
			fields = append(fields, row[column])
		}
		want = append(want, describe(fields))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s\n%q\n got %v\nwant %v", statement(o), data, got, want)
	}
}

func TestReaderAgreesWithTheServer(t *testing.T) {
	const cases = 1000
	for name, draw := range map[string]func(*rapid.T, int, int) (Options, []byte){
		"text": drawText, "csv": drawCSV, "binary": drawBinary,
	} {
		t.Run(name, func(t *testing.T) {
			s := newOracle(t)
			seeded.Check(t, cases, func(t *rapid.T) {
				columns := rapid.IntRange(1, len(columnNames)).Draw(t, "columns")
				o, data := draw(t, columns, s.major)
				wanted := rapid.Permutation([]int{0, 1, 2}[:columns]).Draw(t, "order")
				wanted = wanted[rapid.IntRange(0, columns-1).Draw(t, "unwanted"):]
				s.compare(t, o, wanted, data, rapid.SliceOfN(rapid.IntRange(1, 40), 1, 5).Draw(t, "chunk sizes"))
			})
			t.Logf("the server accepted %d streams, and the reader was sure of %d", s.accepted, s.sure)
			if s.accepted < cases/3 || s.sure < s.accepted*3/4 {
				t.Error("too few streams were compared")
			}
		})
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("1\t\\N\n\\x41\\\t\t\\101\\\n\n\\.\nrest"), uint8(Text), uint8(1))
	f.Add([]byte("1,\r\n\"a\"\"\n\",\"\"\r\n\\.\r\n"), uint8(CSV), uint8(3))
	f.Add(append([]byte(binaryHeader), binaryRow([]byte("a"), nil)...), uint8(Binary), uint8(5))
	s := newOracle(f)
	f.Fuzz(func(t *testing.T, data []byte, format, size uint8) {
		o := []Options{textOptions, csvOptions, binaryOptions}[format%3]
		s.compare(t, o, []int{1, 0}, data, []int{int(size) + 1})
	})
}
