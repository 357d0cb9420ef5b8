package upserts

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestEveryExecutionIsTracedOnce(t *testing.T) {
	db := testdb.New(t, tree)
	proxy := StartProxy(t, db.Server.Addr(), "--min-upserts", "1", "--slow-statement", "1ns") // a failure shows every execution
	c, direct := Dial(t, db.URLVia(proxy.Addr)+"&lock_timeout=200"), Dial(t, db.URL())

	// After a slow login the driver sends a ping, which counts too.
	c.MustQuery("SELECT 1")
	Eventually(t, "the first row", func() bool { return readTotals(t, proxy).rows == 1 })
	before := readTotals(t, proxy)

	c.Run(Synced(Parse("u", counter), Bind("u", 1), Execute()), times(9, upsert(1)))
	direct.MustQuery("BEGIN; LOCK l1")
	c.Run(upsert(1)) // times out in the leaf's Bind
	direct.MustQuery("ROLLBACK; ANALYZE l1")
	c.Run(upsert(1)) // replayed
	if got := c.Replies.Errors(); len(got) != 1 || !strings.Contains(db.Server.Log(), "range lower bound") {
		t.Fatalf("errors %v, or no guard failed", got)
	}

	Eventually(t, "12 more executions, 11 more rows and 1 error", func() bool {
		return readTotals(t, proxy) == totals{executions: before.executions + 12, rows: before.rows + 11, errors: 1}
	})
}

type totals struct{ executions, rows, errors int }

func readTotals(t *testing.T, proxy *Proxy) totals {
	response, err := http.Get("http://" + proxy.Admin + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	metric := func(name string) int {
		_, rest, _ := strings.Cut(string(body), "\npgsluice_statement_"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.Atoi(value)
		return n
	}
	return totals{metric("duration_seconds_count"), metric("rows_total"), metric("errors_total")}
}
