package generative

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

const everyShape = "(all)"

type loadCounts struct{ loads, refused, checked, accelerated, lookedUp, handedBack int }

// tally says how much the cases proved, by the server's count of key checks.
type tally struct {
	cases   int
	byShape map[string]loadCounts
}

func (t *tally) add(s *scenario, direct, proxied *side) {
	if t.cases++; t.byShape == nil {
		t.byShape = map[string]loadCounts{}
	}
	for i, step := range s.steps {
		if !step.load {
			continue
		}
		refused := len(direct.replies[i].Errors()) > 0
		at := i
		// A load that needed no check so far may have deferred its keys to a later step.
		for j := i + 1; !refused && direct.checks[at].Native == 0 && j < len(s.steps) && s.steps[j].episode == step.episode; j++ {
			if !s.steps[j].load {
				at = j
			}
		}
		handedBack := false
		for j := i; j < len(s.steps) && s.steps[j].episode == step.episode; j++ {
			handedBack = handedBack || proxied.checks[j].HandBacks > 0
		}
		for _, shape := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.shapes, step.shapes, []string{everyShape})))) {
			c := t.byShape[shape]
			if c.loads++; refused {
				c.refused++
			}
			if proxied.checks[at].Lookups > 0 { // also where Postgres checks nothing, as before a syntax error
				c.lookedUp++
			}
			if handedBack {
				c.handedBack++
			}
			if direct.checks[at].Native > 0 {
				if c.checked++; accelerated(direct.checks[at], proxied.checks[at]) {
					c.accelerated++
				}
			}
			t.byShape[shape] = c
		}
	}
}

// accelerated needs no lookup, since a key that was proved earlier in the transaction gets none.
func accelerated(direct, proxied harness.Checks) bool {
	return proxied.Lookups > 0 || proxied.Native < direct.Native
}

func (t *tally) report(tb testing.TB) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d cases on PostgreSQL %d, stack %s. The share is of the loads that Postgres checks keys for.\n",
		t.cases, testdb.Server(tb).Major, cmp.Or(harness.Stack(), "plain"))
	fmt.Fprintf(&b, "%-30s %7s %8s %8s %12s %6s %10s %12s\n", "shape", "loads", "refused", "checked", "accelerated", "share", "looked up", "handed back")
	for _, shape := range slices.Sorted(maps.Keys(t.byShape)) {
		c := t.byShape[shape]
		fmt.Fprintf(&b, "%-30s %7d %8d %8d %12d %5d%% %10d %12d\n", shape, c.loads, c.refused, c.checked, c.accelerated, percent(c.accelerated, c.checked), c.lookedUp, c.handedBack)
	}
	for _, f := range floors {
		verdicts := map[string]int{}
		for _, v := range harness.SharedProxy(tb, f.flags()...).VerdictsWhere(func(harness.Verdict) bool { return true }) {
			verdicts[cmp.Or(v.Reason, "accelerated")]++
		}
		fmt.Fprintf(&b, "verdicts with %s: %v\n", f, verdicts)
	}
	return b.String()
}

type scheduleTally struct{ cases, schedules, unhindered, accelerated, moves, compared int }

func (t scheduleTally) String() string {
	return fmt.Sprintf("%d cases with %d schedules: %d%% had no wait in Postgres, and %d%% an accelerated load; %d of %d moves were compared",
		t.cases, t.schedules, percent(t.unhindered, t.schedules), percent(t.accelerated, t.schedules), t.compared, t.moves)
}

func percent(part, whole int) int { return 100 * part / max(1, whole) }
