package endpoint

import (
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

// A pooler behind the proxy could give the router's prepared statements to
// another client, so the router gives up. One in front leaves them where they are.
func TestPgBouncerAndPartitionedUpserts(t *testing.T) {
	t.Parallel()
	eachPoolerChain(t, 1, func(t *testing.T, chain pooled) {
		chain.db.Exec(t, `CREATE TABLE r (i int PRIMARY KEY, n int) PARTITION BY LIST (i);
			CREATE TABLE l PARTITION OF r FOR VALUES IN (1);`+strings.Repeat("CREATE INDEX ON r (n);", 9))
		c := harness.Dial(t, chain.entry)
		c.Run(harness.Synced(harness.Parse("u", "INSERT INTO r VALUES ($1, 1) ON CONFLICT (i) DO UPDATE SET n = r.n + 1")))
		for range 300 {
			wantList(t, c.Run(harness.Synced(harness.Bind("u", 1), harness.Execute())).Tags(), "INSERT 0 1")
		}
		wantList(t, c.MustQuery("SELECT n FROM r").Rows(), "300")

		var verdicts []harness.Verdict
		harness.Eventually(t, "a verdict on the upsert", func() bool {
			verdicts = chain.proxy.VerdictsWhere(func(v harness.Verdict) bool { return v.Kind == "upsert" })
			return len(verdicts) > 0
		})
		reason, prepared := "upsert_pooled", "f"
		if chain.entry == chain.pool {
			reason, prepared = "", "t"
		}
		if len(verdicts) != 1 || verdicts[0].Reason != reason {
			t.Errorf("verdicts %+v, want one with reason %q", verdicts, reason)
		}
		wantList(t, c.MustQuery("SELECT count(*) > 0 FROM pg_prepared_statements WHERE statement LIKE 'WITH pgsluice_guard%'").Rows(), prepared)
	})
}
