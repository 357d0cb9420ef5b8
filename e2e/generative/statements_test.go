package generative

import (
	"fmt"
	"strings"
)

// statement is SQL with its parameters, as harness.Bind takes them.
type statement struct {
	sql    string
	params []any
}

func (s statement) String() string {
	if s.params == nil {
		return s.sql
	}
	return fmt.Sprintf("%s with %q", s.sql, s.params)
}

func (g *generator) drawTarget() string {
	return pick(g, "target", "c", "c", "c", "public.c", `"c"`, "/* ; */ C")
}

func (g *generator) drawReturning() string {
	return pick(g, "returning", "", "", "", " RETURNING c.id", " RETURNING *", " RETURNING c.note, c.tableoid::regclass::text")
}

// drawConflict returns an ON CONFLICT clause, or "".
func (g *generator) drawConflict() string {
	c := pick(g, "set", g.columns[1:]...).name
	return pick(g, "conflict", "", "", "", "", " ON CONFLICT DO NOTHING",
		fmt.Sprintf(" ON CONFLICT (id) DO UPDATE SET %s = excluded.%[1]s", c),
		fmt.Sprintf(" ON CONFLICT (id) DO UPDATE SET %s = excluded.%[1]s WHERE c.id %% 2 = 0", c))
}

func literalValues(b batch) statement {
	return statement{sql: "VALUES " + b.tuples(func(_ column, value cell) string { return value.literal() })}
}

func boundValues(b batch, binary bool) statement {
	var s statement
	s.sql = "VALUES " + b.tuples(func(_ column, value cell) string {
		s.params = append(s.params, value.param(binary))
		return fmt.Sprintf("$%d", len(s.params))
	})
	return s
}

func (g *generator) drawSource(b batch) statement {
	switch pick(g, "source", "literals", "text", "binary", "unnest", "subquery", "cte", "expressions") {
	case "text":
		return boundValues(b, false)
	case "binary":
		return boundValues(b, true)
	case "unnest":
		var s statement
		s.sql = "SELECT * FROM unnest(" + list(b.columns, func(c column) string {
			s.params = append(s.params, b.array(len(s.params)))
			return fmt.Sprintf("$%d::%s[]", len(s.params), c.cast())
		}) + ")"
		return s
	case "subquery":
		return statement{sql: "SELECT * FROM (VALUES " + b.typedTuples() + ") v" + pick(g, "tail", "", " ORDER BY 1 DESC", " LIMIT 0")}
	case "cte":
		return statement{sql: "WITH v AS (VALUES " + b.typedTuples() + ") TABLE v"}
	case "expressions":
		return statement{sql: "VALUES " + b.tuples(g.drawExpression)}
	}
	return literalValues(b)
}

func (g *generator) drawExpression(c column, value cell) string {
	switch {
	case c.name == "note":
		return pick(g, "note expression", value.literal(), "upper('a') || 1", "DEFAULT", "$x$ RETURNING ; $x$",
			"to_tsquery('english', 'the')::text", "quietly()")
	case c.name != "id" && g.chance("default", 4):
		return "DEFAULT"
	}
	return fmt.Sprintf("CAST(%s AS %s)", value.literal(), c.cast())
}

func (g *generator) drawInsert() statement {
	conflict := g.drawConflict()
	b := g.drawBatch(conflict != "", 3)
	s := g.drawSource(b)
	s.sql = fmt.Sprintf("INSERT INTO %s (%s) %s%s%s%s", g.drawTarget(), names(b.columns), s.sql,
		conflict, g.drawReturning(), pick(g, "end", "", "", ";", " -- end", "; /* end */ "))
	return s
}

// drawUpdate has one flaw at most, since the order in which an UPDATE meets rows is not defined.
func (g *generator) drawUpdate() statement {
	b := g.drawBatch(true, 1)
	var assignments []string
	fromValues := g.chance("update from values", 2)
	for i, c := range b.columns {
		switch {
		case c.name == "id":
		case fromValues:
			assignments = append(assignments, fmt.Sprintf("%s = v.%[1]s", c.name))
		case c.name != "note":
			assignments = append(assignments, c.name+" = "+b.rows[0][i].literal())
		}
	}
	if assignments == nil {
		assignments = []string{"note = c.note"}
	}
	where := pick(g, "where", "", " WHERE id % 2 = 0")
	if fromValues {
		where = fmt.Sprintf(" FROM (VALUES %s) v (%s) WHERE v.id = c.id", b.typedTuples(), names(b.columns))
	}
	return statement{sql: fmt.Sprintf("UPDATE %s SET %s%s%s", g.drawTarget(), strings.Join(assignments, ", "), where, g.drawReturning())}
}

// drawBystander returns a statement that is no load, but may bear on one.
func (g *generator) drawBystander() string {
	key := pick(g, "key", g.keys...)
	first := key.columns[0]
	sql := pick(g, "bystander",
		key.insertParents(lateKey, lateKey),
		key.insertParents(lateKey, lateKey),
		"SELECT count(*), current_setting('session_replication_role') FROM c",
		"INSERT INTO canary VALUES (0)",
		fmt.Sprintf("DELETE FROM %s WHERE %s = %s", key.parent, first.name, first.key(presentKeys).literal()),
		fmt.Sprintf("DELETE FROM c WHERE id = %d", g.lastID),
		fmt.Sprintf("UPDATE c SET note = NULL WHERE id = %d", g.lastID),
		"SELECT 1/0",
	)
	if strings.HasPrefix(sql, "DELETE FROM "+key.parent) {
		g.anyViolation = g.anyViolation || g.mayDefer
		g.afterwards = append(g.afterwards, aside(key.insertParents(presentKeys, presentKeys)))
	}
	return sql
}
