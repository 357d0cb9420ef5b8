package upserts

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestEveryExecutionIsTracedOnce(t *testing.T) {
	db := testdb.New(t, tree)
	proxy := StartProxy(t, db.Server.Addr(), "--min-upserts", "1", "--slow-statement", "1ns") // a failure shows every execution
	c, direct := Dial(t, db.URLVia(proxy.Addr)+"&lock_timeout=200"), Dial(t, db.URL())

	c.Run(Synced(Parse("u", counter), Bind("u", 1), Execute()), times(9, upsert(1)))
	direct.MustQuery("BEGIN; LOCK l1")
	c.Run(upsert(1)) // times out in the leaf's Bind
	direct.MustQuery("ROLLBACK; ANALYZE l1")
	c.Run(upsert(1)) // replayed
	if got := c.Replies.Errors(); len(got) != 1 || !strings.Contains(db.Server.Log(), "range lower bound") {
		t.Fatalf("errors %v, or no guard failed", got)
	}

	var metrics string
	defer func() {
		if t.Failed() {
			t.Log(regexp.MustCompile(`(?m)^pgsluice_(statement|connections).*(count|total) .*`).FindAllString(metrics, -1))
		}
	}()
	Eventually(t, "12 executions, 11 rows and 1 error", func() bool {
		response, err := http.Get("http://" + proxy.Admin + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		metrics = string(body)
		return strings.Contains(metrics, "\npgsluice_statement_duration_seconds_count 12\n") &&
			strings.Contains(metrics, "\npgsluice_statement_rows_total 11\n") &&
			strings.Contains(metrics, "\npgsluice_statement_errors_total 1\n")
	})
}
