package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
)

const childColumns = " (id, parent_id)"

// oneKeyLoad returns a load with no traffic yet, and the key of each of its rows.
func oneKeyLoad(ctx context.Context, t *trial, p parent, keyType string, rows int, pattern keyPattern) (load, []int, error) {
	parents, err := p.create(ctx, t)
	l := load{columns: "id int, parent_id " + keyType, keys: []foreignKey{p.referencedBy("parent_id")}, rows: t.scaled(rows)}
	return l, pattern(l.rows, parents), err
}

// copyLoad shares the rows among a number of clients, each of which sends one COPY.
func copyLoad(p parent, rows int, pattern keyPattern, clients int) loadBuilder {
	return func(ctx context.Context, t *trial) (load, error) {
		l, keys, err := oneKeyLoad(ctx, t, p, "int", rows, pattern)
		l.scripts = func(table string) (scripts []script) {
			for i := range clients {
				from, to := i*len(keys)/clients, (i+1)*len(keys)/clients
				scripts = append(scripts, copyScript(table+childColumns, copyText(1+from, keys[from:to])))
			}
			return scripts
		}
		return l, err
	}
}

func repeatableRead(build loadBuilder) loadBuilder {
	return func(ctx context.Context, t *trial) (load, error) {
		l, err := build(ctx, t)
		scripts := l.scripts
		l.scripts = func(table string) []script {
			return []script{slices.Concat(queryScript("BEGIN ISOLATION LEVEL REPEATABLE READ"), slices.Concat(scripts(table)...), queryScript("COMMIT"))}
		}
		return l, err
	}
}

func insertSelectLoad(p parent, keyType, staging string, pattern keyPattern) loadBuilder {
	return func(ctx context.Context, t *trial) (load, error) {
		l, keys, err := oneKeyLoad(ctx, t, p, keyType, 1_000_000, pattern)
		if err != nil {
			return l, err
		}
		l.scripts = func(table string) []script {
			return []script{queryScript("INSERT INTO " + table + childColumns + " SELECT id, parent_id FROM " + staging)}
		}
		return l, t.stage(ctx, staging, keyType, keys)
	}
}

func updateLoad(ctx context.Context, t *trial) (load, error) {
	roomToGrow := func(rows, parents int) []int { return scattered(rows, parents-1) }
	l, keys, err := oneKeyLoad(ctx, t, integerParent, "int", 200_000, roomToGrow)
	if err != nil {
		return l, err
	}
	l.prefill = func(table string) string { return "INSERT INTO " + table + " SELECT * FROM staged_update" }
	l.scripts = func(table string) []script {
		return []script{queryScript("UPDATE " + table + " SET parent_id = parent_id + 1")}
	}
	return l, t.stage(ctx, "staged_update", "int", keys)
}

func factLoad(ctx context.Context, t *trial) (load, error) {
	dimensions := []struct {
		parent
		text func(i int) string // the same key as parent.key gives
	}{
		{integerParent, strconv.Itoa},
		{storeParent, strconv.Itoa},
		{parent{name: "campaign", rows: 100, keyType: "bigint", key: "i"}, strconv.Itoa},
		{parent{name: "customer", rows: 100_000, keyType: "uuid", key: uuidKey}, uuidOf},
		{parent{name: "product", rows: 10_000, keyType: "text", key: "'sku-' || i"}, func(i int) string { return fmt.Sprint("sku-", i) }},
	}
	l := load{columns: "id int, amount int", rows: t.scaled(100_000)}
	var sizes []int
	for _, d := range dimensions {
		size, err := d.create(ctx, t)
		if err != nil {
			return l, err
		}
		sizes = append(sizes, size)
		l.columns += fmt.Sprintf(", %s_id %s", d.name, d.keyType)
		l.keys = append(l.keys, d.referencedBy(d.name+"_id"))
	}
	var data []byte
	random := seeded(1)
	for id := 1; id <= l.rows; id++ {
		data = fmt.Appendf(data, "%d\t%d", id, random.IntN(10_000))
		for i, d := range dimensions {
			data = append(append(data, '\t'), d.text(1+random.IntN(sizes[i]))...)
		}
		data = append(data, '\n')
	}
	l.scripts = func(table string) []script { return []script{copyScript(table, data)} }
	return l, nil
}
