package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// jobSuite has a column of times for each route, and one of the checks spared.
func jobSuite(name, subject string, routes []route, ratios []ratio, rows []row, more ...column) suite {
	s := routeSuite(name, routes, ratios, rows...)
	s.subject, s.note = subject, ""
	s.columns = slices.Concat(s.columns, more, []column{{sparedColumn, "%"}})
	return s
}

func wholeJobSuite() suite {
	routes := []route{directRoute, offRoute, proxiedRoute}
	cpu := []column{{offRoute.column + cpuMetric, "ms"}, {proxiedRoute.column + cpuMetric, "ms"}}
	return jobSuite("jobs", "Job", routes, []ratio{overOff, overDirect}, onMajors(func(major int) []row {
		measured := func(name string, build jobBuilder) row { return jobRow(name, build, offRoute, proxiedRoute) }
		noSlower := func(name string, build jobBuilder) row { return measured(name, build).aiming(overOff, 0.9).brief() }
		executemany := jobRow("psycopg 3 executemany", driverJob(python("psycopg")), routes...)
		mixedGain := 1.4
		if major == 18 {
			executemany, mixedGain = executemany.aiming(overDirect, 1.2), 2
		}
		generatedKeys := measured("JDBC: 200 orders with generated keys, then their 800 lines", jdbcOrders(200))
		generatedKeys.target.spared = 70
		return []row{
			measured("psql restores 100 tables of 50 rows", smallRestore).aiming(overOff, 0.7).brief(),
			measured("psql restores 50 tables of 0 to 20,000 rows, two keys each", mixedRestore).aiming(overOff, mixedGain),
			measured("pg_restore --data-only of a shop's 23 tables", shopRestore).long(),
			measured("Django ETL", etl("django")),
			measured("SQLAlchemy ETL", etl("sqlalchemy")),
			executemany,
			generatedKeys,
			measured("JDBC: 500 orders, then their 2,000 lines", jdbcOrders(500)).long(),
			noSlower("Autocommitted COPYs of 400 rows", autocommitted(copyBatch, 400, 0)),
			noSlower("Autocommitted VALUES of 400 rows", autocommitted(valuesBatch, 400, 0)),
			noSlower("Autocommitted VALUES of 1,000 rows, server 1 ms away", autocommitted(valuesBatch, 1000, time.Millisecond)),
			noSlower("5 rows from each of 100 staging tables", stagingTables),
			noSlower("A temporary table without keys, made again for each load", temporaryTables),
			noSlower("One INSERT … SELECT in four has 400 rows, the others one", unevenSelects),
			noSlower("A new connection for each INSERT … SELECT of 5 rows", connectionEach),
			noSlower("Every row meets ON CONFLICT DO NOTHING", allConflicts),
			noSlower("Deferred loads and their new parent rolled back, child of 1M", rolledBackLoads),
			noSlower("COPYs of padded varchar keys, child of 1M", paddedKeys),
			noSlower("Pipelines of 30 rows into three tables in turn, 900 to a commit", tablesInTurn),
		}
	}), cpu...)
}

const (
	jobParents  = 1000
	jobLoadRows = 500
)

func numbered(table string, rows int) []string {
	return []string{"CREATE TABLE " + table + " (id int PRIMARY KEY)", fill(table, rows, "")}
}

// fill inserts rows whose id counts from 1. The other values, if any, begin with a comma.
func fill(table string, rows int, values string) string {
	return fmt.Sprintf("INSERT INTO %s SELECT id%s FROM (SELECT generate_series(1, %d)) s(id)", table, values, rows)
}

// cycling is the value, for fill, of a key that goes through its parents in order.
func cycling(parents int) string { return fmt.Sprintf(", (id - 1) %% %d + 1", parents) }

func childOfP(table string) string {
	return "CREATE TABLE " + table + " (id int PRIMARY KEY, parent_id int REFERENCES p)"
}

// childRows returns rows for childOfP whose ids follow after.
func childRows(after, rows int) rowSet {
	return makeRows(childColumns, rows, func(i int) []any { return []any{after + i + 1, (after+i)%jobParents + 1} })
}

func repeated(times int, part func(n int) script) (whole script) {
	for n := range times {
		whole = append(whole, part(n)...)
	}
	return whole
}

// childJob is work that adds rows to c, an empty child of p.
func childJob(ctx context.Context, rows int, work script) job {
	return job{
		filled: numbered("p", jobParents), fresh: []string{childOfP("c")},
		start: playing(ctx, nil, work), keys: rows, checks: []string{holds(rows, "c")},
	}
}

func autocommitted(shape batchShape, rows int, delay time.Duration) jobBuilder {
	return func(ctx context.Context, t *trial) (job, error) {
		loads := t.fewer(20_000 / rows)
		j := childJob(ctx, loads*rows, repeated(loads, func(n int) script { return shape("c", childRows(n*rows, rows)) }))
		j.delay = delay
		return j, nil
	}
}

func stagingTables(ctx context.Context, t *trial) (job, error) {
	const rows = 5
	tables := t.fewer(100)
	j := childJob(ctx, tables*rows, repeated(tables, func(n int) script { return queryScript(fmt.Sprint("INSERT INTO c SELECT * FROM staging_", n)) }))
	for n := range tables {
		table := fmt.Sprint("staging_", n)
		j.fresh = append(j.fresh, "CREATE TABLE "+table+" (id int, parent_id int)", childRows(n*rows, rows).insertAll(table))
	}
	return j, nil
}

// temporaryTables keeps each load's row count, so that there is something to check.
func temporaryTables(ctx context.Context, t *trial) (job, error) {
	loads := t.fewer(100)
	one := slices.Concat(queryScript("CREATE TEMP TABLE scratch (id int, parent_id int)"), copyBatch("scratch", childRows(0, jobLoadRows)),
		queryScript("UPDATE loaded SET n = n + (SELECT count(*) FROM scratch)"), queryScript("DROP TABLE scratch"))
	return job{
		filled: []string{"CREATE TABLE loaded AS SELECT 0 AS n"},
		start:  playing(ctx, nil, slices.Repeat(one, loads)), checks: []string{fmt.Sprint("(SELECT n FROM loaded) = ", loads*jobLoadRows)},
	}, nil
}

// stagedJob moves rows from a staging table to c, with one statement for each size.
func stagedJob(ctx context.Context, sizes []int) (job, script) {
	var rows int
	work := repeated(len(sizes), func(n int) script {
		rows += sizes[n]
		return queryScript(fmt.Sprintf("INSERT INTO c SELECT * FROM staging WHERE id > %d AND id <= %d", rows-sizes[n], rows))
	})
	j := childJob(ctx, rows, work)
	j.filled = append(j.filled, "CREATE TABLE staging (id int PRIMARY KEY, parent_id int)", fill("staging", rows, cycling(jobParents)))
	return j, work
}

func unevenSelects(ctx context.Context, t *trial) (job, error) {
	j, _ := stagedJob(ctx, slices.Repeat([]int{400, 1, 1, 1}, t.fewer(40)))
	return j, nil
}

func connectionEach(ctx context.Context, t *trial) (job, error) {
	j, statements := stagedJob(ctx, slices.Repeat([]int{5}, t.fewer(25)))
	j.start = func(t *trial, addr string) (task, error) {
		return task{run: func() error {
			for _, statement := range statements {
				err := t.scoped(func(t *trial) error {
					c, err := t.connect(ctx, addr)
					if err != nil {
						return err
					}
					return c.play(script{statement})
				})
				if err != nil {
					return err
				}
			}
			return nil
		}}, nil
	}
	return j, nil
}

func allConflicts(ctx context.Context, t *trial) (job, error) {
	loads := t.fewer(100)
	j := childJob(ctx, loads*jobLoadRows, repeated(loads, func(n int) script {
		return queryScript(childRows(n*jobLoadRows, jobLoadRows).insertAll("c") + " ON CONFLICT DO NOTHING")
	}))
	j.filled = append(j.filled, childOfP("c"), fill("c", loads*jobLoadRows, cycling(jobParents)))
	j.fresh, j.keys = nil, 0
	return j, nil
}

// largeChild builds c with old rows. Its primary key comes last, which is quicker.
func largeChild(key string, old int, values string) []string {
	return []string{"CREATE TABLE c (id int, parent_id " + key + ")", fill("c", old, values), "ALTER TABLE c ADD PRIMARY KEY (id)"}
}

func rolledBackLoads(ctx context.Context, t *trial) (job, error) {
	const newParent = jobParents + 1
	old := t.scaled(1_000_000)
	work := repeated(t.fewer(80), func(n int) script {
		set := childRows(old+n*jobLoadRows, jobLoadRows)
		set.rows[0][1] = newParent
		return inTransaction(queryScript("SAVEPOINT attempt"), queryScript(fmt.Sprintf("INSERT INTO p VALUES (%d)", newParent)),
			copyBatch("c", set), queryScript("ROLLBACK TO attempt"))
	})
	return job{
		filled: append(numbered("p", jobParents), largeChild("int REFERENCES p"+deferred, old, cycling(jobParents))...),
		start:  playing(ctx, nil, work), checks: []string{holds(old, "c"), holds(jobParents, "p")},
	}, nil
}

// paddedKeys have spaces past the column's length. The server cuts those, so the COPY data does not show what is stored.
func paddedKeys(ctx context.Context, t *trial) (job, error) {
	old, loads := t.scaled(1_000_000), t.fewer(25)
	work := repeated(loads, func(n int) script {
		set := childRows(old+n*jobLoadRows, jobLoadRows)
		for _, row := range set.rows {
			row[1] = fmt.Sprintf("%d  ", 1000+row[1].(int))
		}
		return copyBatch("c", set)
	})
	parents := []string{"CREATE TABLE p (id varchar(4) PRIMARY KEY)", fill("p", jobParents, " + 1000")}
	return job{
		filled: append(parents, largeChild("varchar(4) REFERENCES p", old, cycling(jobParents)+" + 1000")...),
		start:  playing(ctx, nil, work), keys: loads * jobLoadRows, checks: []string{holds(old+loads*jobLoadRows, "c")},
	}, nil
}

func tablesInTurn(ctx context.Context, t *trial) (job, error) {
	const rows, pipelines = 30, 30
	tables, commits := []string{"c0", "c1", "c2"}, t.fewer(12)
	j := job{filled: numbered("p", jobParents), keys: commits * pipelines * rows}
	var prepare []byte
	for _, table := range tables {
		j.fresh = append(j.fresh, childOfP(table))
		prepare = encode(prepare, &pgproto3.Parse{Name: table, Query: childRows(0, 1).insertOne(table)})
	}
	work := repeated(commits, func(commit int) script {
		return inTransaction(repeated(pipelines, func(n int) script {
			var request []byte
			for _, row := range childRows((commit*pipelines+n)*rows, rows).rows {
				request = executionOf(request, tables[n%len(tables)], 0, row...)
			}
			return script{encode(request, &pgproto3.Sync{})}
		}))
	})
	j.start, j.checks = playing(ctx, nil, append(script{encode(prepare, &pgproto3.Sync{})}, work...)), []string{holds(j.keys, tables...)}
	return j, nil
}
