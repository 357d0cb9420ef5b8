//go:build cgo

package sqlcode

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"pgregory.net/rapid"

	"pgsluice/internal/seeded"
)

// grammar draws bodies that are mostly valid. Each <name> is replaced by one of its forms; the first ends the recursion.
var grammar = map[string][]string{
	"name": {"a", "b", `"T"`, "s.c", "s.select", "s.update", "set", "by", `"insert"`},
	"type": {"int", "<name>", "<name>[]"},
	"value": {"1", "<name>", "<name>(<value>)", "<value> + <value>", "<value> <-> <value>", "(<query>)", "<value>::<type>", "<name> 'x'",
		"CAST(<value> AS <type>)", "'; DELETE FROM t; --'", "$q$ ' $q$", "/* ; */ 2", "(CASE <value> WHEN 1 THEN <value> ELSE 2 END)",
		"(<value> IN (<value>, <value>))", "(<value> IS DISTINCT FROM <value>)", "(<value> NOT LIKE <value>)", "ARRAY[<value>, <value>]",
		"extract(day FROM <value>)", "m(1) WITHIN GROUP (ORDER BY <value>)", "json_value(<value>, '$' RETURNING <type>)", "(<value> AND <value>)",
		"treat(<value> AS <type>)", "trim(<value>)", "trim(LEADING <value> FROM <value>)", "trim(TRAILING FROM <value>)", "(<value> AT TIME ZONE <value>)",
		"(<value> AT LOCAL)", "(<value> ILIKE <value> ESCAPE <value>)", "(<value> SIMILAR TO <value>)", "(<value> IS NOT NFC NORMALIZED)", "normalize(<value>)",
		"(ROW(1, 2) OVERLAPS ROW(3, <value>))", "COLLATION FOR (<value>)", "system_user", "substring(<value> FROM 1)", "position(1 IN <value>)",
		"overlay(<value> PLACING 1 FROM 2)", "xmlexists('a' PASSING a)", "json_object(<value>)"},
	"table": {"<name>", "<table>, <table>", "(<name> JOIN <name> y ON <value>)", "<name> JOIN <name> y ON <value>, <table>", "(<query>) z", "ONLY (<name>)",
		"<name> * x", "<name> JOIN <name> y USING (k)", "f(<value>) AS r(set <type>, by <type>)", "ROWS FROM (f() AS (k <type>), g())"},
	"query": {"SELECT <value>", "SELECT <value> AS where, <value> FROM <table>", "SELECT <value> FROM <table> WHERE <value> GROUP BY <value>, <value>",
		"SELECT DISTINCT <value> FROM <table> ORDER BY <value>, <value>", "TABLE <name>", "VALUES (<value>), (<value>)", "(<query>) UNION (<query>)",
		"WITH w AS (<command>) SELECT 1"},
	"command": {"<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<query>",
		"INSERT INTO t <query>", "WITH w AS (<query>) UPDATE t SET a = 1", "DELETE FROM t", "SHOW jit", "EXPLAIN <query>", "CALL p()"},
	"statement": {"NULL;", "<statement> <statement>", "v := <value>;", "PERFORM <value> FROM <table>;", "<command>;", "SELECT <value> INTO v FROM <table>;",
		"SELECT INTO v <value>;", "IF <value> THEN <statement> ELSIF <value> THEN <statement> ELSE <statement> END IF;",
		"CASE WHEN <value> THEN <statement> END CASE;", "FOR r IN <command> LOOP <statement> END LOOP;", "WHILE <value> LOOP EXIT WHEN <value>; END LOOP;",
		"FOR i IN <value> .. <value> LOOP <statement> END LOOP;", "RETURN QUERY <command>;", "RAISE NOTICE '% %', <value>, <value> USING HINT = <value>;",
		"DECLARE d int := <value>; BEGIN <statement> EXCEPTION WHEN OTHERS THEN <statement> END;", "ASSERT <value>;", "NOTIFY n;", "<danger>"},
	"danger": {"EXECUTE <value>;", "COMMIT;", "TRUNCATE t;", "SET jit = on;", "FOR r IN EXECUTE <value> LOOP END LOOP;", "PERFORM 1 INTO t;"},
}

var placeholder = regexp.MustCompile(`<[a-z]+>`)

func expand(t *rapid.T, text string, depth int) string {
	return placeholder.ReplaceAllStringFunc(text, func(mark string) string {
		forms := grammar[strings.Trim(mark, "<>")]
		if depth <= 0 && mark != "<name>" {
			return expand(t, forms[0], 0)
		}
		return expand(t, rapid.SampledFrom(forms).Draw(t, mark), depth-1)
	})
}

// drawBody sometimes damages the text, so that the reader also meets what its author did not foresee.
func drawBody(t *rapid.T, start string) string {
	words := strings.Fields(expand(t, start, 5))
	for range rapid.IntRange(0, 3).Draw(t, "damage") / 2 {
		i, j := rapid.IntRange(0, len(words)-1).Draw(t, "to"), rapid.IntRange(0, len(words)-1).Draw(t, "from")
		words[i] = rapid.SampledFrom([]string{"", words[j], words[i] + " " + words[j]}).Draw(t, "word")
	}
	return strings.Join(words, " ")
}

func TestTheReaderMissesNothingThatPostgresParses(t *testing.T) {
	compared := 0
	seeded.Check(t, 3000, func(t *rapid.T) {
		if compareSQL(t, drawBody(t, "<command>; <command>")) {
			compared++
		}
		if comparePLpgSQL(t, drawBody(t, "BEGIN <statement> <statement> END")) {
			compared++
		}
	})
	if compared < 1500 {
		t.Errorf("only %d bodies were both valid and admitted", compared)
	}
}

func FuzzReader(f *testing.F) {
	f.Add("SELECT a, f(b) FROM t, u WHERE c::d = e 'x'")
	f.Add("BEGIN IF a THEN SELECT 1 INTO v FROM t; END IF; FOR r IN TABLE u LOOP v := f(1); END LOOP; END")
	f.Fuzz(func(t *testing.T, source string) {
		if !strings.Contains(source, "\x00") && !strings.Contains(source, "$body") {
			compareSQL(t, source)
			comparePLpgSQL(t, source)
		}
	})
}

// eachNode calls visit with every member of a JSON document whose value is an object.
func eachNode(value any, visit func(kind string, node map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			eachNode(element, visit)
		}
	case map[string]any:
		for kind, member := range value {
			if node, ok := member.(map[string]any); ok {
				visit(kind, node)
			}
			eachNode(member, visit)
		}
	}
}

func decode(t rapid.TB, document string) (tree any) {
	if err := json.Unmarshal([]byte(document), &tree); err != nil {
		t.Fatalf("%v in %s", err, document)
	}
	return tree
}

func compareSQL(t rapid.TB, source string) bool {
	body := ReadSQL(source)
	return body.Refusal == "" && covers(t, &body, source, source)
}

// covers fails if an admitted body holds anything but queries, or if its lists lack a name of theirs.
func covers(t rapid.TB, body *Body, source, sql string) (valid bool) {
	document, err := pgquery.ParseToJSON(sql)
	if err != nil {
		return false
	}
	demand := func(what string, list []string, name string) {
		if !slices.Contains(list, name) {
			t.Fatalf("%s\n%s %q is not in %q", source, what, name, list)
		}
	}
	// The grammar gives the types that it makes up a schema of pg_catalog.
	demandLast := func(what string, list []string, dotted any) {
		var parts []string
		eachNode(dotted, func(_ string, node map[string]any) { parts = append(parts, node["sval"].(string)) })
		if len(parts) > 0 && (what == "function" || parts[0] != "pg_catalog") && !strings.Contains(parts[0], "BETWEEN") {
			demand(what, list, parts[len(parts)-1])
		}
	}
	eachNode(decode(t, document), func(kind string, node map[string]any) {
		switch {
		case kind == "NotifyStmt" && body.Notifies:
		case strings.HasSuffix(kind, "Stmt") && kind != "SelectStmt", kind == "intoClause":
			t.Fatalf("%s\nis admitted with a %s", source, kind)
		case kind == "RangeVar":
			demand("table", body.Tables, node["relname"].(string))
		case kind == "typeName":
			demandLast("type", body.Tables, node["names"])
		case kind == "FuncCall":
			demandLast("function", body.Calls, node["funcname"])
		case kind == "A_Expr":
			demandLast("operator", body.Operators, node["name"])
		}
	})
	return true
}

var harmlessStatements = strings.Fields("block assign if case loop while fori fors foreach_a exit return return_next return_query raise assert execsql perform getdiag")

func comparePLpgSQL(t rapid.TB, source string) bool {
	body := ReadPLpgSQL("DECLARE v int; r record; " + source)
	if body.Refusal != "" {
		return false
	}
	document, err := pgquery.ParsePlPgSqlToJSON("CREATE FUNCTION f() RETURNS SETOF int LANGUAGE plpgsql AS $body$ DECLARE v int; r record; " + source + " $body$")
	if err != nil {
		return false
	}
	eachNode(decode(t, document), func(kind string, node map[string]any) {
		statement, isStatement := strings.CutPrefix(kind, "PLpgSQL_stmt_")
		if isStatement && !slices.Contains(harmlessStatements, statement) || kind == "dynquery" {
			t.Fatalf("%s\nis admitted with a %s", source, kind)
		}
		if kind != "PLpgSQL_expr" {
			return
		}
		const wholeStatement, expression = 0, 2 // the rest are assignments
		sql, _ := node["query"].(string)
		mode, _ := node["parseMode"].(float64)
		if mode > expression {
			_, sql, _ = strings.Cut(sql, "=")
		}
		if mode != wholeStatement {
			sql = "SELECT " + sql
		}
		covers(t, &body, source, sql)
	})
	return true
}
