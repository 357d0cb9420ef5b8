package generative

import (
	"fmt"
	"slices"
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

func insertShape(conflict string) string {
	if strings.Contains(conflict, "DO UPDATE") {
		return "upsert"
	}
	return "INSERT"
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

func unnested(b batch) statement {
	var s statement
	s.sql = "SELECT * FROM unnest(" + list(b.columns, func(c column) string {
		s.params = append(s.params, b.array(len(s.params)))
		return fmt.Sprintf("$%d::%s[]", len(s.params), c.cast())
	}) + ")"
	return s
}

func (g *generator) drawSource(b batch) statement {
	if g.padding.left > 0 {
		return g.drawPaddedSource(b)
	}
	sources := []string{"literals", "subquery", "cte", "expressions"}
	if !g.literalsOnly {
		sources = append(sources, "text", "binary", "unnest")
	}
	switch pick(g, "source", sources...) {
	case "text":
		return boundValues(b, false)
	case "binary":
		return boundValues(b, true)
	case "unnest":
		return unnested(b)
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
	case c.name == "note" && g.chance("function", 4):
		f := g.drawFunction()
		g.markLoad(f.shape)
		return f.call
	case c.name == "note":
		return pick(g, "note expression", value.literal(), "upper('a') || 1", "DEFAULT", "$x$ RETURNING ; $x$",
			"to_tsquery('english', 'the')::text", "quietly()")
	case c.name != "id" && g.chance("default", 4):
		g.suspects++
		return "DEFAULT"
	}
	return fmt.Sprintf("CAST(%s AS %s)", value.literal(), c.cast())
}

func (g *generator) drawInsert() statement {
	conflict := g.drawConflict()
	if g.markLoad(insertShape(conflict)); insertShape(conflict) == "upsert" && g.deferrable() {
		g.markLoad("upsert, deferrable key")
	}
	b := g.drawBatch(conflict != "", 3)
	s := g.drawSource(b)
	s.sql = fmt.Sprintf("INSERT INTO %s (%s) %s%s%s%s", g.drawTarget(), names(b.columns), s.sql,
		conflict, g.drawReturning(), pick(g, "end", "", "", ";", " -- end", "; /* end */ "))
	return s
}

// drawConstants makes an INSERT that the proxy can send as a COPY, if the table allows.
func (g *generator) drawConstants() statement {
	g.markLoad("constants")
	g.plainKeys = true
	b, _ := g.pad(g.drawSoManyRows(g.between("rows", 16, 18), false, 1), loadPadding)
	g.plainKeys = false
	spell := cell.constant
	if slices.ContainsFunc(g.steps, func(s step) bool { return strings.Contains(s.text, "standard_conforming_strings") }) {
		spell = cell.literal
	}
	return statement{sql: fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", g.drawTarget(), names(b.columns),
		b.tuples(func(_ column, value cell) string { return spell(value) }))}
}

// drawUpdate has one flaw at most, since the order in which an UPDATE meets rows is not defined.
func (g *generator) drawUpdate() statement {
	g.markLoad("UPDATE")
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
	if !fromValues {
		g.suspects *= 2 // many rows get the same key
	} else {
		where = fmt.Sprintf(" FROM (VALUES %s) v (%s) WHERE v.id = c.id", b.typedTuples(), names(b.columns))
	}
	return statement{sql: fmt.Sprintf("UPDATE %s SET %s%s%s", g.drawTarget(), strings.Join(assignments, ", "), where, g.drawReturning())}
}

// drawRewrite stores recent rows again, most of them with the keys that they have.
func (g *generator) drawRewrite() statement {
	g.markLoad("unchanged keys")
	var rows []row
	for _, id := range g.recentIDs() {
		if g.chance("other keys", 6) {
			g.drawRow(id)
		}
		rows = append(rows, g.sent[id])
	}
	set := func(from string) string {
		return list(g.columns[1:], func(c column) string { return fmt.Sprintf("%s = %s.%[1]s", c.name, from) })
	}
	b, form := g.batchOf(rows), pick(g, "form", "upsert", "upsert", "from values", "in place")
	switch {
	case rows == nil || form == "in place":
		return statement{sql: "UPDATE c SET " + set("c")}
	case form == "from values":
		return statement{sql: fmt.Sprintf("UPDATE c SET %s FROM (VALUES %s) v (%s) WHERE v.id = c.id", set("v"), b.typedTuples(), names(b.columns))}
	}
	return statement{sql: fmt.Sprintf("INSERT INTO c (%s) %s ON CONFLICT (id) DO UPDATE SET %s", names(b.columns), literalValues(b).sql, set("excluded"))}
}

// drawMerge has one flaw at most, as an UPDATE has. A server too old for it must refuse it alike.
func (g *generator) drawMerge() statement {
	g.markLoad("MERGE")
	b := g.drawBatch(true, 1)
	changed := pick(g, "set", b.columns...).name
	matched := pick(g, "matched", "", fmt.Sprintf(" WHEN MATCHED THEN UPDATE SET %s = v.%[1]s", changed),
		fmt.Sprintf(" WHEN MATCHED AND c.id %% 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET %s = v.%[1]s", changed), " WHEN MATCHED THEN DO NOTHING")
	return statement{sql: fmt.Sprintf("MERGE INTO %s USING (VALUES %s) v (%s) ON v.id = c.id%s WHEN NOT MATCHED THEN INSERT (%[3]s) VALUES (%[5]s)%s",
		g.drawTarget(), b.typedTuples(), names(b.columns), matched, list(b.columns, func(c column) string { return "v." + c.name }), g.drawReturning())}
}

// drawWith puts an INSERT inside a WITH, alone or beside another write.
func (g *generator) drawWith() statement {
	conflict := g.drawConflict()
	b := g.drawBatch(conflict != "", 3)
	s := g.drawSource(b)
	shape, other := "WITH one INSERT", ""
	if g.chance("second write", 4) {
		shape = lookAlike
		other = ", y AS (" + pick(g, "write", "INSERT INTO canary VALUES (4)", g.insertLateParent(g.keys[0])) + ")"
	}
	g.markLoad(shape)
	s.sql = fmt.Sprintf("WITH x AS (INSERT INTO c (%s) %s%s RETURNING %s)%s %s", names(b.columns), s.sql, conflict,
		pick(g, "returning", "*", "c.id", "id, note"), other,
		pick(g, "reader", "SELECT * FROM x", "SELECT count(*) FROM x", "SELECT json_agg(x) FROM x", "SELECT id FROM x LIMIT 1", "SELECT 1", "SELECT id FROM x WHERE id % 2 = 0"))
	return s
}

// drawBystander returns a statement that is no load, but may bear on one.
func (g *generator) drawBystander() string {
	key := pick(g, "key", g.keys...)
	sql := pick(g, "bystander", "late parent", "late parent",
		"SELECT count(*), current_setting('session_replication_role') FROM c",
		"INSERT INTO canary VALUES (0)",
		"parent goes",
		fmt.Sprintf("DELETE FROM c WHERE id = %d", g.lastID),
		fmt.Sprintf("UPDATE c SET note = NULL WHERE id = %d", g.lastID),
		"SELECT 1/0",
	)
	switch sql {
	case "late parent":
		return g.insertLateParent(key)
	case "parent goes":
		g.suspectSeveral()
		g.afterwards = append(g.afterwards, aside(key.insertParents(presentKeys, presentKeys)))
		return key.deleteParent(presentKeys)
	}
	return sql
}
