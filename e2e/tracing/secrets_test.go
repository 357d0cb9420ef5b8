package tracing

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

func TestNoLiteralParameterOrPasswordIsInAnyOutput(t *testing.T) {
	const word, number = "hunter2", "1987654321"
	collector := newCollector(t, "http/protobuf")
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--slow-statement", "1ns", "--notices"}, Env: collector.env})
	secret := strings.NewReplacer("WORD", word, "NUMBER", number).Replace
	c, outputs := r.dial(), map[string]string{}
	for _, sql := range []string{
		`SELECT 'WORD', E'\'WORD', $$WORD$$, $a$ $$ WORD $a$, U&'WORD', N'WORD', NUMBER, -NUMBER.5e3, x'NUMBER'`,
		"SELECT 'a'\n'WORD' /* /* */ WORD */ -- WORD",
		"SELECT 'WORD'::int", // the server's message quotes the value
		"SELECT 'WORD",
		"SELECT /* WORD",
		"SELECT NUMBERabc, 'WORD'",
		"ALTER ROLE nobody password 'WORD'",
		"DO $$ BEGIN RAISE 'WORD'; END $$",
		"INSERT INTO orders VALUES (1, 1, 'WORD'), (2, 2, 'WORD')",
		"INSERT INTO orders VALUES (1, 1, 'WORD'), (NUMBER, 2, 'WORD')",
		"INSERT INTO audited VALUES (1, 'WORD'), (2, 'WORD')",
		"COPY orders FROM STDIN (unknown_option 'WORD')",
		"SELECT '" + strings.Repeat("WORD ", 100_000) + "' AS long",
		`SELECT 'it\'s WORD'`, // a mistake under this setting
		"SET standard_conforming_strings = off",
		`SELECT 'it\'s WORD', 'WORD'`,
		"RESET standard_conforming_strings",
		"SET client_encoding = sjis",
		"SELECT E'\x95\x5c', ' WORD '", // the character's second byte is a backslash
		"RESET client_encoding",
		"SELECT 'O'WORD'",
		"SELECT 'the dogs' WORD and the cats' bowl'",
		"INSERT INTO orders VALUES (1, 1, 'it's WORD'), (2, 2, 'it's')",
		"INSERT INTO orders VALUES (1, 1, ''), (2, 2, 'a' WORD('b'))",
		"INSERT INTO orders SELECT 1, 1, 'a' || WORD('b') WORD WORD FROM generate_series(1, 5000)",
		"INSERT INTO audited VALUES (1, a WORD), (2, '')",
		`INSERT INTO orders VALUES (1, 1, "WORD"), (2, 2, "WORD")`,
		"COPY orders FROM STDIN WORD WORD",
		`ALTER ROLE nobody password "WORD"`,
		"ALTER ROLE nobody password WORD",
		"1\t1\tWORD\n2\t2\tWORD\n", // a dump's rows, after its COPY has failed
		"SELECT a WORD \xff WORD",  // refused for its encoding, before its syntax
		"SET app.token = WORD",
		`SELECT 1; SET SESSION app.token TO "WORD"`,
		"SET search_path = public, WORD; RESET search_path",
		"ALTER ROLE nobody SET app.token = WORD",
		"SET ROLE WORD",
	} {
		c.Query(secret(sql))
		outputs[sql] = r.get("/api/connections")
	}
	// Each of these stays the last statement of an open transaction. The server skips the second.
	r.dial().Run(harness.Query("BEGIN", secret("SELECT a WORD WORD")))
	skipping := r.dial()
	skipping.MustQuery("BEGIN")
	skipping.Send(&pgproto3.Parse{Query: "TABLE absent"}, &pgproto3.Parse{Query: secret("SELECT b WORD WORD")}, &pgproto3.Sync{})
	skipping.Await(harness.Ready)
	c.Run(
		harness.Extended(secret("INSERT INTO orders VALUES ($1, 1, c WORD), (1, 1, '')"), "1"),
		harness.Extended("SELECT $1::text, $2::int", word, number),
		harness.Extended("INSERT INTO orders VALUES ($1, 1, $2), (1, 1, $2)", number, word),
		harness.Copy(copyOrders, secret("1\t1\tWORD\nNUMBER\t1\tWORD\n")),
		harness.Copy(copyOrders, secret("1\t1\tWORD\nWORD\t1\tWORD\n")),
		harness.Query("BEGIN", secret("VALUES ('WORD') LIMIT 1")))
	collector.await(t, "VALUES")
	r.AwaitLog(t, strings.TrimSpace(r.statement("limit", 1).Statement))

	outputs["log"], outputs["spans"] = r.Log(), fmt.Sprint(collector.spans())
	for _, path := range []string{"/metrics", "/api/summary", "/api/connections", "/api/loads", "/api/statements", "/api/timeline", "/api/transactions"} {
		outputs[path] = r.get(path)
	}
	for _, notice := range c.Replies.OfType(harness.Notice) {
		if strings.HasPrefix(notice.Fields.Message, "pgsluice") {
			outputs["notices"] += notice.Text
		}
	}
	for name, output := range outputs {
		for _, hidden := range []string{word, number, r.db.Server.Password} {
			if at := strings.Index(output, hidden); at >= 0 {
				t.Errorf("%s holds %s: %s", name, hidden, output[max(at-150, 0):at+len(hidden)])
			}
		}
	}
	for _, name := range []string{"log", "spans", "/api/statements"} {
		if !strings.Contains(outputs[name], "(not parsed)") || !strings.Contains(outputs[name], "set app.token = ?") {
			t.Errorf("%s does not count the statements whose text it hides", name)
		}
	}
	for _, name := range []string{"log", "spans", "notices", "/api/loads", "/api/statements"} {
		if !strings.Contains(outputs[name], "orders") {
			t.Errorf("%s does not show the traffic, so it proves nothing", name)
		}
	}
}
