package main

import (
	"context"
	"fmt"
)

const cascade = " ON DELETE CASCADE"

// A purge builds a job whose sizes are all multiples of n, which is 500 at the published size.
type purge func(ctx context.Context, n int) job

func deleteSuite(size int) suite {
	n := func(rows int) string { return formatWhole(float64(rows * size)) }
	measured := func(name string, p purge, against route, of ratio, least float64) row {
		build := func(ctx context.Context, t *trial) (job, error) {
			return p(ctx, max(int(float64(500*size)*t.Scale), 1)), nil
		}
		if against.column == "" {
			return jobRow(name, build, proxiedRoute)
		}
		return jobRow(name, build, against, proxiedRoute).aiming(of, least)
	}
	// Without an index Postgres needs a hundred times as long for ten times the size.
	unindexed := directRoute
	if size > 1 {
		unindexed = route{}
	}
	rows := onMajors(func(int) []row {
		return []row{
			measured(n(500)+" of "+n(20_000)+" parents; "+n(200_000)+" children without an index", unindexedChild, unindexed, overDirect, 100).long(),
			measured("One tenant with "+n(500)+" children; "+n(200_000)+" grandchildren without an index", tenant, unindexed, overDirect, 100).long(),
			measured(n(20_000)+" rows that 12 indexed tables could refer to", unreferenced, directRoute, overDirect, 15).long(),
			measured(n(20_000)+" parents through three indexed levels", threeLevels, directRoute, overDirect, 4),
			measured("A chain "+n(10_000)+" levels deep", chain, directRoute, overDirect, 1).brief(),
			measured(n(1000)+" one-row deletes, each with 5 indexed children", oneRowDeletes, offRoute, overOff, 0.95).brief(),
			measured(n(5000)+" parents that Postgres must delete", leftToPostgres(0, 1), offRoute, overOff, 0.8).brief(),
			measured(n(5000)+" such parents in 10 statements, after an untimed one", leftToPostgres(1, 10), offRoute, overOff, 0.95).brief(),
		}
	})
	routes, ratios := []route{directRoute, offRoute, proxiedRoute}, []ratio{overDirect, overOff}
	if size == 1 {
		return jobSuite("deletes", "Delete", routes, ratios, rows)
	}
	s := jobSuite(fmt.Sprintf("deletes-%dx", size), "Delete", routes, ratios, rows, column{proxiedRoute.column + peakMetric, "MiB"})
	for _, r := range routes {
		s.columns = append(s.columns, column{r.column + backendMetric, "MiB"})
	}
	return s.onRequest()
}

// table adds one whose ids count from 1, and the check that it loses just the rows for which gone is true.
// The columns beside the id, and their values, begin with a comma.
func (j *job) table(name string, rows int, columns, values, gone string, indexed ...string) {
	j.filled = append(j.filled, fmt.Sprintf("CREATE TABLE %s (id int%s)", name, columns), fill(name, rows, values), "ALTER TABLE "+name+" ADD PRIMARY KEY (id)")
	for _, column := range indexed {
		j.filled = append(j.filled, fmt.Sprintf("CREATE INDEX ON %s (%s)", name, column))
	}
	j.checks = append(j.checks, fmt.Sprintf(`(SELECT (count(*), count(*) FILTER (WHERE %[2]s)) FROM %[1]s) =
		(SELECT (count(*), 0::bigint) FROM (SELECT generate_series(1, %[3]d)) s(id) WHERE NOT (%[2]s))`, name, gone, rows))
}

func keyTo(parent, action string) string { return ", parent_id int REFERENCES " + parent + action }

// underFirst is true of the rows whose cycling key is one of the first few of the parents.
func underFirst(few, parents int) string { return fmt.Sprintf("(id - 1) %% %d < %d", parents, few) }

func deleting(ctx context.Context, from string) starter {
	return playing(ctx, nil, queryScript("DELETE FROM "+from))
}

func unindexedChild(ctx context.Context, n int) job {
	gone := fmt.Sprint("id <= ", n)
	j := job{start: deleting(ctx, "p WHERE "+gone), keys: n}
	j.table("p", 40*n, "", "", gone)
	j.table("c", 400*n, keyTo("p", cascade), cycling(40*n), underFirst(n, 40*n))
	return j
}

func tenant(ctx context.Context, n int) job {
	const tenants = 40
	j := job{start: deleting(ctx, "tenant WHERE id = 1"), keys: 1 + n}
	j.table("tenant", tenants, "", "", "id = 1")
	j.table("project", tenants*n, keyTo("tenant", cascade), cycling(tenants), underFirst(1, tenants), "parent_id")
	j.table("task", 400*n, keyTo("project", cascade), cycling(tenants*n), underFirst(1, tenants))
	return j
}

// A NO ACTION key costs Postgres two queries for each row: one for another parent with that value, and one for a child.
const noActionQueries = 2

func unreferenced(ctx context.Context, n int) job {
	const children = 12
	gone := fmt.Sprint("id > ", 20*n)
	j := job{start: deleting(ctx, "p WHERE "+gone), keys: 40 * n * children * noActionQueries}
	j.table("p", 60*n, "", "", gone)
	for i := range children {
		j.table(fmt.Sprint("c", i), 20*n, keyTo("p", ""), cycling(20*n), "false", "parent_id")
	}
	return j
}

// threeLevels deletes four rows in five of every table, which is 400n in all.
func threeLevels(ctx context.Context, n int) job {
	const gone = "id % 5 <> 0"
	j := job{start: deleting(ctx, "level0 WHERE "+gone), keys: (40 + 80 + 120) * n}
	j.table("level0", 50*n, "", "", gone)
	for level := 1; level <= 3; level++ {
		j.table(fmt.Sprint("level", level), 50*n*(level+1), keyTo(fmt.Sprint("level", level-1), cascade), cycling(50*n*level), gone, "parent_id")
	}
	return j
}

// chain has the odd ids in one chain, and the even ones in another that stays.
func chain(ctx context.Context, n int) job {
	j := job{start: deleting(ctx, "link WHERE id = 1"), keys: 20 * n}
	j.table("link", 40*n, ", parent_id int", ", CASE WHEN id > 2 THEN id - 2 END", "id % 2 = 1", "parent_id")
	j.filled = append(j.filled, "ALTER TABLE link ADD FOREIGN KEY (parent_id) REFERENCES link"+cascade)
	return j
}

func oneRowDeletes(ctx context.Context, n int) job {
	work := repeated(2*n, func(i int) script { return queryScript(fmt.Sprint("DELETE FROM p WHERE id = ", i+1)) })
	j := job{start: playing(ctx, nil, work), keys: 2 * n}
	j.table("p", 40*n, "", "", fmt.Sprint("id <= ", 2*n))
	j.table("c", 200*n, keyTo("p", cascade), cycling(40*n), underFirst(2*n, 40*n), "parent_id")
	return j
}

// leftToPostgres has children that also refer to their parent by a NO ACTION key. The proxy finds them there and gives
// up. Postgres succeeds, because it runs the cascade first. The timed statements delete 10n parents between them.
func leftToPostgres(untimed, timed int) purge {
	return func(ctx context.Context, n int) job {
		each := 10 * n / timed
		parts := repeated(untimed+timed, func(i int) script {
			return queryScript(fmt.Sprintf("DELETE FROM p WHERE id > %d AND id <= %d", i*each, (i+1)*each))
		})
		gone := len(parts) * each
		j := job{start: playing(ctx, parts[:untimed], parts[untimed:]), keys: gone * (1 + noActionQueries)}
		j.table("p", 40*n, "", "", fmt.Sprint("id <= ", gone))
		j.table("c", 120*n, keyTo("p", cascade)+", author_id int REFERENCES p", cycling(40*n)+cycling(40*n), underFirst(gone, 40*n), "parent_id", "author_id")
		return j
	}
}
