package generative

import (
	"fmt"
	"slices"
	"strings"
)

// Parents start with the keys 1 to presentKeys. A script may add lateKey; absentKey never exists.
const (
	presentKeys = 4
	lateKey     = 5
	absentKey   = 8
)

// column is a column of the child table c that loads fill.
type column struct {
	name string
	keyType
}

// foreignKey leads from c, or from one leaf of it, to a parent table of its own.
type foreignKey struct {
	name, table, parent string
	columns             []column
	options             string
}

// schema is the child table c(id, note, keys…) and all around it.
type schema struct {
	setup         []string
	keys          []foreignKey
	columns       []column // id, note, then the keys' columns, then "up" if selfReference
	partitioned   bool
	selfReference bool
	hasSequence   bool
	hasSibling    bool     // the table d(id, first key)
	shapes        []string // of all its loads, for the report
}

func (g *generator) drawSchema() {
	g.columns = []column{{"id", intType}, {"note", textType}}
	g.partitioned = g.chance("partitioned child", 4)
	g.mayDefer = g.chance("deferrable keys", 2) || g.onlyKeptKeys
	g.selfReference = g.chance("self-reference", 5)
	// Names are drawn so that trigger order is not always name order.
	for _, name := range shuffled(g, "key names", []string{"a", "b", "z"})[:g.between("keys", 1, 3)] {
		g.drawForeignKey(name)
	}
	if g.selfReference {
		g.columns = append(g.columns, column{"up", intType})
	}
	g.drawChild()
	for _, key := range g.keys {
		notValid := ""
		if (!g.partitioned || key.table != "c") && g.chance("not valid", 10) {
			notValid = " NOT VALID"
		}
		g.declare("ALTER TABLE %s %s%s", key.table, key.addConstraint(), notValid)
	}
	if g.selfReference {
		g.declare("ALTER TABLE c ADD CONSTRAINT up FOREIGN KEY (up) REFERENCES c %s", g.drawTiming())
	}
	g.declare(supportObjects)
	g.declare(tidy)
	if !g.concurrent && g.chance("hazard", 16) {
		g.declare("%s", g.drawHazard().apply)
	}
	if g.deferrable() {
		g.shapes = append(g.shapes, "deferrable key")
	}
	if g.partitioned {
		g.shapes = append(g.shapes, "partitioned child")
	}
}

func (s *schema) deferrable() bool {
	return slices.ContainsFunc(s.keys, func(key foreignKey) bool { return strings.Contains(key.options, "DEFERRABLE") })
}

// leaf is a table that holds rows of c.
func (s *schema) leaf() string {
	if s.partitioned {
		return "c_0"
	}
	return "c"
}

func (g *generator) declare(format string, args ...any) {
	if sql := fmt.Sprintf(format, args...); sql != "" && !slices.Contains(g.setup, sql) {
		g.setup = append(g.setup, sql)
	}
}

func (g *generator) drawTiming() string {
	if !g.mayDefer {
		return ""
	}
	if g.onlyKeptKeys {
		return pick(g, "timing", "DEFERRABLE INITIALLY DEFERRED", "DEFERRABLE")
	}
	return pick(g, "timing", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED", "DEFERRABLE INITIALLY DEFERRED")
}

func (g *generator) drawForeignKey(name string) {
	key := foreignKey{name: "fk_" + name, table: "c", parent: "p_" + name}
	if g.partitioned && g.chance("key on one leaf", 5) {
		key.table = "c_1"
	}
	var definitions []string
	for i := range pick(g, "key width", 1, 1, 1, 2) {
		c := column{fmt.Sprintf("%s%d", name, i), pick(g, "key type", keyTypes...)}
		if g.mayDefer && !g.concurrent && g.chance("enum", 16) { // whose labels can change before the commit
			c.keyType = labelType
		}
		if g.declare("%s", c.setup); c.child == "bytea" {
			g.shapes = append(g.shapes, "bytea key")
		}
		key.columns = append(key.columns, c)
		definitions = append(definitions, c.name+" "+c.parent)
	}
	key.options = pick(g, "match", "", "", "MATCH FULL ") + pick(g, "action", "", "ON DELETE CASCADE ") + g.drawTiming()
	table := fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", key.parent, strings.Join(definitions, ", "), names(key.columns))
	// An enum hashes by OID, which differs between the twin databases.
	if key.columns[0].parent != "label" && g.chance("partitioned parent", 4) {
		g.declare("%s PARTITION BY HASH (%s)", table, key.columns[0].name)
		for i := range 2 {
			g.declare("CREATE TABLE %s_%d PARTITION OF %[1]s FOR VALUES WITH (MODULUS 2, REMAINDER %[2]d)", key.parent, i)
		}
	} else {
		g.declare("%s", table)
	}
	g.declare("%s", key.insertParents(1, presentKeys))
	g.keys = append(g.keys, key)
	g.columns = append(g.columns, key.columns...)
}

// insertParents adds the keys (n) or (n, n), so that two numbers that differ make a missing pair.
func (k foreignKey) insertParents(first, last int) string {
	var rows []string
	for n := first; n <= last; n++ {
		rows = append(rows, "("+list(k.columns, func(c column) string { return c.key(n).literal() })+")")
	}
	return fmt.Sprintf("INSERT INTO %s VALUES %s ON CONFLICT DO NOTHING", k.parent, strings.Join(rows, ", "))
}

// is matches the rows, of the parent or a child, whose key starts with n.
func (k foreignKey) is(n int) string {
	return k.columns[0].name + " = " + k.columns[0].key(n).literal()
}

func (k foreignKey) deleteParent(n int) string { return k.deleteChildren(k.parent, n) }

func (k foreignKey) deleteChildren(table string, n int) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s", table, k.is(n))
}

// purge deletes a parent after its children.
func (s *schema) purge(key foreignKey, n int) string {
	sql := key.deleteChildren("c", n) + "; "
	if s.hasSibling && key.name == s.keys[0].name {
		sql += key.deleteChildren("d", n) + "; "
	}
	return sql + key.deleteParent(n)
}

func (k foreignKey) addConstraint() string {
	return fmt.Sprintf("ADD CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s %s", k.name, names(k.columns), k.parent, k.options)
}

func (g *generator) drawChild() {
	definitions := []string{"id int NOT NULL", "note text CONSTRAINT allowed CHECK (note <> 'refused')"}
	for _, c := range g.columns[2:] {
		definition := c.name + " " + c.child
		if c.name != "up" && g.chance("key default", 4) {
			definition += " DEFAULT " + c.key(pick(g, "default key", 1, 1, absentKey)).literal()
		}
		definitions = append(definitions, definition)
	}
	extras := []string{"", "n serial", "day date DEFAULT make_date(2024, 1, 1)", "twice int GENERATED ALWAYS AS (id * 2) STORED"}
	if !g.partitioned {
		extras = append(extras, "n bigint GENERATED ALWAYS AS IDENTITY")
	}
	// A failing load may use up more of a sequence, which a schedule cannot make up for.
	if extra := pick(g, "extra column", extras...); extra != "" && (!g.concurrent || !strings.HasPrefix(extra, "n ")) {
		definitions = append(definitions, extra)
		g.hasSequence = strings.HasPrefix(extra, "n ")
	}
	table := fmt.Sprintf("CREATE TABLE c (%s, PRIMARY KEY (id))", strings.Join(definitions, ", "))
	if !g.partitioned {
		g.declare("%s", table)
		return
	}
	g.declare("%s PARTITION BY HASH (id)", table)
	g.declare("CREATE TABLE c_0 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 0)")
	slices.Reverse(definitions)
	if g.chance("nested", 3) {
		g.declare("CREATE TABLE c_1 (%s) PARTITION BY RANGE (id)", strings.Join(definitions, ", "))
		g.declare("CREATE TABLE c_1_low PARTITION OF c_1 FOR VALUES FROM (0) TO (8)")
		g.declare("CREATE TABLE c_1_rest PARTITION OF c_1 DEFAULT")
		// NOT VALID keys and row triggers are not for partitioned tables on every major.
		for i := range g.keys {
			g.keys[i].table = strings.Replace(g.keys[i].table, "c_1", "c_1_rest", 1)
		}
	} else {
		g.declare("CREATE TABLE c_1 (%s)", strings.Join(definitions, ", "))
	}
	g.declare("ALTER TABLE c ATTACH PARTITION c_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
}

// orphanQuery counts the rows of c and d that lack a parent, without relying on any constraint.
func (s *schema) orphanQuery() string {
	var counts []string
	count := func(table, parent, present, matches string) {
		counts = append(counts, fmt.Sprintf("(SELECT count(*) FROM %s c WHERE %s AND NOT EXISTS (SELECT FROM %s p WHERE %s))",
			table, present, parent, matches))
	}
	for i, key := range s.keys {
		present := "(" + names(key.columns) + ") IS NOT NULL"
		if strings.Contains(key.options, "FULL") {
			present = "NOT (" + names(key.columns) + ") IS NULL"
		}
		var matches []string
		for _, c := range key.columns {
			matches = append(matches, fmt.Sprintf("p.%s = c.%[1]s%s", c.name, c.collation()))
		}
		count(key.table, key.parent, present, strings.Join(matches, " AND "))
		if i == 0 && s.hasSibling {
			count("d", key.parent, present, strings.Join(matches, " AND "))
		}
	}
	if s.selfReference {
		count("c", "c", "up IS NOT NULL", "p.id = c.up")
	}
	return "SELECT " + strings.Join(counts, " + ")
}

func names(columns []column) string {
	return list(columns, func(c column) string { return c.name })
}

func list[T any](items []T, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, ", ")
}
