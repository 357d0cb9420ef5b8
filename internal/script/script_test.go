package script

import (
	"strings"
	"testing"

	"pgsluice/internal/sqlscan"
)

func TestWhatCannotBeSplitIsUnreadable(t *testing.T) {
	for _, sql := range []string{"SELECT 1 /* the rest was not read", "SELECT 'a; COMMIT", "CREATE PROCEDURE f() BEGIN ATOMIC SELECT 1; END; COMMIT"} {
		if st, _ := Next([]byte(sql), 0, true); st.Kind != Unreadable || st.End != len(sql) {
			t.Errorf("%s: %+v", sql, st)
		}
	}
}

func TestWhatAHandBackOrACutWouldShow(t *testing.T) {
	name := strings.Repeat("x", sqlscan.MaxNameLength)
	for sql, want := range map[string]struct{ rowVersion, longName bool }{
		`SELECT run(E'SELECT\nCTID FROM t')`:                           {rowVersion: true},
		`SELECT "xmin" FROM t`:                                         {rowVersion: true},
		"DO $$BEGIN PERFORM ctid FROM t; END$$":                        {rowVersion: true},
		`INSERT INTO t (productid, st_xmin) VALUES (1, '{"xmin": 1}')`: {},
		`SELECT "` + name + `", ` + name:                               {},
		`SELECT "x` + name + `"`:                                       {longName: true},
	} {
		if got, _ := Next([]byte(sql), 0, true); got.RowVersion != want.rowVersion || got.longName != want.longName {
			t.Errorf("%s: got %+v", sql, got)
		}
	}
}
