package main

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
)

// A dumpedTable has an id, a key to each of the parents, which come before it, and a payload.
type dumpedTable struct {
	name    string
	rows    int
	parents []string
}

// A payload is the columns that are no keys, and their values for fill.
type payload struct{ columns, values string }

var (
	notePayload = payload{", note text", ", 'note ' || id"}
	richPayload = payload{
		", created timestamptz NOT NULL, amount numeric(12, 2), details jsonb",
		", timestamptz '2026-01-01 00:00+00' + id * interval '37 s', id % 9973 / 7.0, jsonb_build_object('source', 'web', 'batch', id / 100)",
	}
)

// restore fills the tables, has pg_dump save their rows, and empties them. A plain dump is for psql, and any other for pg_restore.
func restore(ctx context.Context, t *trial, format string, extra payload, indexed bool, tables []dumpedTable) job {
	var j job
	var names []string
	var total int
	sizes := map[string]int{}
	for _, table := range tables {
		rows := t.fewer(table.rows)
		columns, values := "id int PRIMARY KEY", ""
		var indexes []string
		for _, parent := range table.parents {
			columns += fmt.Sprintf(", %[1]s_id int NOT NULL REFERENCES %[1]s", parent)
			values += fmt.Sprintf(", id::bigint * 7919 %% %d + 1", sizes[parent])
			if indexed {
				indexes = append(indexes, fmt.Sprintf("CREATE INDEX ON %s (%s_id)", table.name, parent))
			}
		}
		j.fresh = append(j.fresh, fmt.Sprintf("CREATE TABLE %s (%s)", table.name, columns+extra.columns), fill(table.name, rows, values+extra.values))
		j.fresh = append(j.fresh, indexes...)
		names, sizes[table.name] = append(names, table.name), rows
		total += rows
		j.keys += rows * len(table.parents)
	}
	j.checks = []string{holds(total, names...)}

	file := filepath.Join(t.dir, "dump")
	j.finish = func(template *server) error {
		if err := template.runProgram(ctx, "pg_dump", "--data-only", "--format", format, "--file", file, template.URL(template.database)); err != nil {
			return err
		}
		return template.exec(ctx, "TRUNCATE "+strings.Join(names, ", "))
	}
	j.start = func(t *trial, addr string) (task, error) {
		url := t.server.URLVia(addr, t.server.database)
		return task{run: func() error {
			if format == "plain" {
				return t.server.runProgram(ctx, "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file", file, url)
			}
			return t.server.runProgram(ctx, "pg_restore", "--data-only", "--exit-on-error", "--dbname", url, file)
		}}, nil
	}
	return j
}

func (s *server) runProgram(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, s.Program(name), args...)
	cmd.Env = environmentWithout("PG")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}

func smallRestore(ctx context.Context, t *trial) (job, error) {
	tables := []dumpedTable{{name: "p", rows: jobParents}}
	for n := range t.fewer(100) {
		tables = append(tables, dumpedTable{fmt.Sprint("c", n), 50, []string{"p"}})
	}
	return restore(ctx, t, "plain", notePayload, false, tables), nil
}

// mixedRestore's sizes are a geometric series, so that most tables are small. Their order is mixed.
func mixedRestore(ctx context.Context, t *trial) (job, error) {
	const children, largest = 50, 20_000
	tables := []dumpedTable{{name: "p", rows: jobParents}, {name: "q", rows: jobParents}}
	for n, rank := range seeded(0).Perm(children) {
		rows := int(math.Round(math.Pow(largest+1, float64(rank)/(children-1)))) - 1
		tables = append(tables, dumpedTable{fmt.Sprint("c", n), rows, []string{"p", "q"}})
	}
	return restore(ctx, t, "plain", notePayload, false, tables), nil
}

func shopRestore(ctx context.Context, t *trial) (job, error) {
	tables := []dumpedTable{
		{"country", 100, nil}, {"category", 40, nil}, {"carrier", 5, nil},
		{"city", 600, []string{"country"}},
		{"store", 20, []string{"city"}},
		{"customer", 2000, []string{"city"}},
		{"product", 1000, []string{"category"}},
		{"sale", 5000, []string{"customer", "store"}},
		{"line", 15_000, []string{"sale", "product"}},
		{"payment", 5000, []string{"sale"}},
		{"shipment", 3000, []string{"sale", "carrier"}},
	}
	for n := range 12 {
		tables = append(tables, dumpedTable{fmt.Sprint("setting_", n), n / 4 * 15, []string{"store"}})
	}
	return restore(ctx, t, "custom", richPayload, true, tables), nil
}
