package main

import (
	"context"
	"fmt"
	"strings"
)

const keysPerLeaf = 1000

// A tree is a range-partitioned table that holds every key from 0 up.
type tree struct {
	fanOut  []int // partitions of each table, level by level
	indexes int   // the primary key included
}

func (tr tree) name() string {
	return fmt.Sprintf("tree_%s_i%d", strings.ReplaceAll(strings.Trim(fmt.Sprint(tr.fanOut), "[]"), " ", "x"), tr.indexes)
}

func (tr tree) keys() int {
	keys := keysPerLeaf
	for _, n := range tr.fanOut {
		keys *= n
	}
	return keys
}

func (tr tree) upsert(key string) string {
	return "INSERT INTO " + tr.name() + " (i, n) VALUES (" + key + ", 1) ON CONFLICT (i) DO NOTHING"
}

func (tr tree) create(ctx context.Context, s *server) error {
	columns := "i int PRIMARY KEY, n int"
	var indexes []string
	for i := 1; i < tr.indexes; i++ {
		columns += fmt.Sprintf(", c%d int", i)
		indexes = append(indexes, fmt.Sprintf("CREATE INDEX ON %s (c%d)", tr.name(), i))
	}
	statements := []string{fmt.Sprintf("CREATE TABLE %s (%s) PARTITION BY RANGE (i)", tr.name(), columns)}
	statements = appendPartitions(statements, tr.name(), tr.fanOut, 0, tr.keys())
	statements = append(statements, fmt.Sprintf("INSERT INTO %s (i, n) SELECT generate_series(0, %d), 1", tr.name(), tr.keys()-1))
	return s.fixture(ctx, tr.name(), func() error { return s.exec(ctx, append(statements, indexes...)...) })
}

func appendPartitions(statements []string, table string, fanOut []int, firstKey, keys int) []string {
	width := keys / fanOut[0]
	for i := range fanOut[0] {
		name, from := fmt.Sprintf("%s_%d", table, i), firstKey+i*width
		create := fmt.Sprintf("CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (%d) TO (%d)", name, table, from, from+width)
		if len(fanOut) == 1 {
			statements = append(statements, create)
		} else {
			statements = appendPartitions(append(statements, create+" PARTITION BY RANGE (i)"), name, fanOut[1:], from, width)
		}
	}
	return statements
}
