package statement

import (
	"fmt"
	"strings"
	"testing"
)

func TestReadWrites(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT 1; ; DELETE FROM ONLY s."T" WHERE a = ';'; MERGE INTO m USING x ON true WHEN MATCHED THEN DELETE`:         "1 delete s.T, 2 merge m",
		`COPY (DELETE FROM t RETURNING *) TO STDOUT; COPY t TO STDOUT; COPY t (a) FROM '/f'; COPY u FROM STDIN`:           "2 copy t, 3 copy u",
		`WITH a (x) AS MATERIALIZED (INSERT INTO t VALUES (1), (2) RETURNING 1), b AS (UPDATE u SET v = 1) DELETE FROM w`: "0 insert t nested 2, 0 update u nested, 0 delete w",
		`WITH a AS (SELECT * FROM t FOR UPDATE) SELECT (1) AS delete FROM a, (TABLE u) call FOR UPDATE OF a`:              "",
		`WITH a AS (SELECT 1) INSERT INTO t (a) TABLE a ON CONFLICT (a) DO UPDATE SET a = 1`:                              "0 insert t",
		`DO $$ BEGIN DELETE FROM t; END $$; call p(); EXECUTE s`:                                                          "0 do, 1 call, 2 execute",
		`DELETE FROM; UPDATE; WITH a AS (; INSERT INTO 'cut`:                                                              "",
	} {
		var got []string
		ReadWrites([]byte(sql), true, func(statement int, w Write, rows int) {
			text := strings.TrimSpace(fmt.Sprint(statement, " ", w.Kind, " ", w.Table.Text))
			if w.Nested {
				text += " nested"
			}
			if rows != UnknownRows {
				text += fmt.Sprint(" ", rows)
			}
			got = append(got, text)
		})
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", sql, got, want)
		}
	}
}
