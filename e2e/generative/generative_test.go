// Package generative runs random schemas and scripts directly and through the proxy, and allows
// only the differences that the manual lists.
package generative

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/seeded"
)

var soak = flag.Duration("soak", 0, "try fresh random cases for this long, not the fixed ones")

func TestMain(m *testing.M) { harness.MainWithQuickLogins(m) }

func TestProxiedEqualsDirect(t *testing.T) {
	const casesPerRound = 40
	createRoles(t)
	var total tally
	property := func(rt *rapid.T) { total.add(compare(rapidTB{t, rt}, scenarios.Draw(rt, "scenario"))) }
	if *soak == 0 {
		seeded.Check(t, casesPerRound, property)
	}
	for end := time.Now().Add(*soak); time.Now().Before(end); {
		seed := strconv.FormatUint(rand.Uint64(), 10)
		if err := flag.Set("rapid.seed", seed); err != nil {
			t.Fatal(err)
		}
		t.Logf("%s; next is -rapid.seed=%s", total, seed)
		seeded.Check(t, casesPerRound, property)
	}
	t.Logf("%s\nthe proxy's verdicts: %v", total, countVerdicts(t))
	if total.accelerated < total.loads/8 {
		t.Error("too few loads were accelerated for equal results to prove much")
	}
}

func countVerdicts(t *testing.T) map[string]int {
	counts := map[string]int{}
	for _, v := range harness.SharedProxy(t, "--min-rows", "1").VerdictsWhere(func(harness.Verdict) bool { return true }) {
		counts[cmp.Or(v.Reason, "accelerated")]++
	}
	return counts
}

func createRoles(t *testing.T) {
	const firstMajorWithGrantSet = 15
	for role := range grants {
		if role == "no_switch" || testdb.Server(t).Major < firstMajorWithGrantSet {
			harness.Role(t, role)
		} else {
			harness.Role(t, role, "GRANT SET ON PARAMETER session_replication_role TO "+role)
		}
	}
}

// tally counts a load as accelerated if the server ran one of the proxy's lookups during it.
type tally struct{ cases, loads, failed, accelerated int }

func (t *tally) add(other tally) {
	*t = tally{t.cases + other.cases, t.loads + other.loads, t.failed + other.failed, t.accelerated + other.accelerated}
}

func (t tally) String() string {
	return fmt.Sprintf("%d cases with %d loads: Postgres refuses %d, and %d (%d%%) were accelerated",
		t.cases, t.loads, t.failed, t.accelerated, 100*t.accelerated/max(1, t.loads))
}

// side is what one run of a scenario showed.
type side struct {
	*harness.Run
	replies []harness.Replies // by step
	orphans string
	tally   tally
}

func play(t testing.TB, s *scenario, run func(testing.TB, harness.Case) *harness.Run) *side {
	result := &side{tally: tally{cases: 1}}
	result.Run = run(t, harness.Case{Setup: strings.Join(s.setup, ";\n"), User: s.user, Script: func(r *harness.Run) {
		for i, step := range s.steps {
			if s.hasSequence && step.load {
				// A failing load may use up more values.
				r.Aside().MustQuery(fmt.Sprintf("SELECT setval('c_n_seq', %d)", 100*i+1))
			}
			start := len(r.Replies)
			step.run(r)
			result.replies = append(result.replies, r.Replies[start:])
			if step.load && r.Proxy != nil {
				result.tally.loads++
				result.tally.failed += min(1, len(r.Replies[start:].Errors()))
				result.tally.accelerated += int(min(1, harness.TakeChecks(t, r.DB).Lookups))
			}
		}
		result.orphans = r.Aside().MustQuery(s.orphanQuery()).Rows()[0]
	}})
	// The harness's own last query, which shows the session's settings.
	result.replies = append(result.replies, result.Replies[len(slices.Concat(result.replies...)):])
	return result
}

func compare(t testing.TB, s *scenario) tally {
	direct, proxied := play(t, s, harness.RunDirect), play(t, s, harness.RunProxied)
	if proxied.orphans != "0" && !s.keysLapse {
		t.Fatalf("%s orphans were committed, and %s in the direct run", proxied.orphans, direct.orphans)
	}
	for i, step := range append(slices.Clip(s.steps), step{text: "the settings at the end"}) {
		if skipsPendingChecks(direct.replies[i], proxied.replies[i]) {
			return proxied.tally
		}
		if d := difference(step, direct.replies[i], proxied.replies[i]); d != "" {
			if s.keysLapse && faultsAnOldOrphan(step, direct.replies[i], proxied.replies[i]) {
				return proxied.tally
			}
			t.Fatalf("replies to step %d differ %s", i, d)
		}
	}
	if d := harness.Diff(direct.Stored, proxied.Stored); d != "" {
		t.Fatalf("stored rows differ %s", d)
	}
	return proxied.tally
}

// rapidTB sends the harness's failures to rapid, so that it shrinks them too.
type rapidTB struct {
	testing.TB
	t *rapid.T
}

func (r rapidTB) Cleanup(f func())                  { r.t.Cleanup(f) }
func (r rapidTB) Error(args ...any)                 { r.t.Error(args...) }
func (r rapidTB) Errorf(format string, args ...any) { r.t.Errorf(format, args...) }
func (r rapidTB) Fatal(args ...any)                 { r.t.Fatal(args...) }
func (r rapidTB) Fatalf(format string, args ...any) { r.t.Fatalf(format, args...) }
