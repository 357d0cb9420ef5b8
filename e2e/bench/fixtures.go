package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// A parent is a referenced table with one row for each number from 1 to rows.
type parent struct {
	name       string
	rows       int // at scale 1
	keyType    string
	key        string // SQL for the key of number i
	partitions int
	rangeStep  int // if set, the partitions are ranges, and key must be i times this
}

var (
	integerParent = parent{name: "parent", rows: 1_000_000, keyType: "int", key: "i"}
	hashedParent  = parent{name: "parent_hashed", rows: 1_000_000, keyType: "int", key: "i", partitions: 16}
	numericParent = parent{name: "parent_numeric", rows: 2_000_000, keyType: "numeric", key: "i"}
	storeParent   = parent{name: "store", rows: 1000, keyType: "int", key: "i"}
	tenfoldParent = parent{name: "parent_tenfold", rows: 10_000_000, keyType: "int", key: "i"}
)

// create returns the number of rows that the parent has at this scale.
func (p parent) create(ctx context.Context, t *trial) (int, error) {
	rows := t.scaled(p.rows)
	statements := []string{fmt.Sprintf("CREATE TABLE %s (id %s NOT NULL)", p.name, p.keyType)}
	partitions := t.fewer(p.partitions)
	if p.rangeStep > 0 {
		statements[0] += " PARTITION BY RANGE (id)"
	} else if partitions > 0 {
		statements[0] += " PARTITION BY HASH (id)"
	}
	for i := range partitions {
		bound := fmt.Sprintf("WITH (MODULUS %d, REMAINDER %d)", partitions, i)
		if width := (rows/partitions + 1) * p.rangeStep; width > 0 {
			bound = fmt.Sprintf("FROM (%d) TO (%d)", i*width, (i+1)*width)
		}
		statements = append(statements, fmt.Sprintf("CREATE TABLE %[1]s_%[2]d PARTITION OF %[1]s FOR VALUES %[3]s", p.name, i, bound))
	}
	statements = append(statements,
		fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT generate_series(1, %d)) s(i)", p.name, p.key, rows),
		fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (id)", p.name))
	return rows, t.server.fixture(ctx, p.name, func() error { return t.server.exec(ctx, statements...) })
}

type foreignKey struct{ column, parent string }

func (p parent) referencedBy(column string) foreignKey { return foreignKey{column, p.name} }

// uuidKey is the SQL that gives what uuidOf does.
const uuidKey = "left(encode(sha256(i::text::bytea), 'hex'), 32)::uuid"

func uuidOf(i int) string {
	sum := sha256.Sum256([]byte(strconv.Itoa(i)))
	return fmt.Sprintf("%x", sum[:16])
}

// A keyPattern gives the keys of a number of child rows, each from 1 to parents, and always the same ones.
type keyPattern func(rows, parents int) []int

func seeded(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(1, stream)) }

func scattered(rows, parents int) []int {
	random := seeded(0)
	keys := make([]int, rows)
	for i := range keys {
		keys[i] = 1 + random.IntN(parents)
	}
	return keys
}

func fewDistinct(rows, parents int) []int { return scattered(rows, min(parents, 10_000)) }

func ordered(rows, parents int) []int {
	keys := make([]int, rows)
	for i := range keys {
		keys[i] = 1 + i%parents
	}
	return keys
}

func allDistinct(rows, parents int) []int {
	keys := seeded(0).Perm(parents)[:rows]
	for i := range keys {
		keys[i]++
	}
	return keys
}

// copyText returns COPY data with an id, counting from firstID, and a key in each row.
func copyText(firstID int, keys []int) []byte {
	data := make([]byte, 0, 16*len(keys))
	for i, key := range keys {
		data = append(strconv.AppendInt(data, int64(firstID+i), 10), '\t')
		data = append(strconv.AppendInt(data, int64(key), 10), '\n')
	}
	return data
}

// stage fills a table for INSERT ... SELECT to read.
func (t *trial) stage(ctx context.Context, table, keyType string, keys []int) error {
	return t.server.fixture(ctx, table, func() error {
		if err := t.server.exec(ctx, fmt.Sprintf("CREATE TABLE %s (id int, parent_id %s)", table, keyType)); err != nil {
			return err
		}
		_, err := t.server.admin.PgConn().CopyFrom(ctx, bytes.NewReader(copyText(1, keys)), "COPY "+table+" FROM STDIN")
		return err
	})
}
