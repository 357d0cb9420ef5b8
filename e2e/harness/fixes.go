package harness

import (
	"slices"
	"strings"
	"testing"

	"pgsluice/internal/pgtest/testdb"
	"pgsluice/rewrite/reason"
)

// ExpectEveryFixFollowed fails for each cause, of upserts or of loads, that has a fix which no case follows. exempt says what else such a fix is.
func ExpectEveryFixFollowed(t testing.TB, upserts bool, followed []*reason.Reason, exempt map[*reason.Reason]string) {
	t.Helper()
	for _, r := range reason.All() {
		if strings.HasPrefix(r.Code, "upsert_") == upserts && !slices.Contains(followed, r) && exempt[r] == "" && !strings.HasPrefix(r.Fix, "None") {
			t.Errorf("no case follows the fix for %s: %s", r.Code, r.Explanation)
		}
	}
}

// ExpectCause waits for the first verdict that declines a statement in the database. It must give this cause, with these words in its fix.
func ExpectCause(t testing.TB, p *Proxy, db *testdb.DB, cause *reason.Reason, words string) {
	t.Helper()
	v := p.awaitVerdicts(t, 1, func(v Verdict) bool { return v.Database == db.Name && !v.Accelerated })[0]
	if v.Reason != cause.Code || !strings.HasPrefix(v.Detail, cause.Explanation) || !strings.Contains(v.Fix, words) {
		t.Fatalf("want %s (%s) with %q in its fix, got %+v", cause.Code, cause.Explanation, words, v)
	}
}
