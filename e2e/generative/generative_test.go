// Package generative runs random schemas, scripts and schedules directly and through the proxy, and
// allows only the differences that the manual lists.
package generative

import (
	"flag"
	"math/rand/v2"
	"strconv"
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
	var total tally
	check(t, 24, *soak/3, func(tb rapidTB) { compareScenario(tb, scenarios(false).Draw(tb.t, "scenario"), &total) })
	t.Log(total.report(t))
	if all := total.byShape[everyShape]; all.accelerated <= all.checked/8 {
		t.Error("too few loads were accelerated for equal results to prove much")
	}
	for _, f := range floors {
		if *soak == 0 && total.byShape[f.String()].accelerated == 0 {
			t.Errorf("the fixed cases have no load that is accelerated with %s", f)
		}
	}
}

// Few of the other test's loads have their keys kept until the commit, so these cases have no other kind.
func TestKeptKeysEqualDirect(t *testing.T) {
	var total tally
	check(t, 10, *soak/6, func(tb rapidTB) { compareScenario(tb, scenarios(true).Draw(tb.t, "scenario"), &total) })
	t.Log(total.report(t))
	if all := total.byShape[everyShape]; all.lookedUp == 0 || all.handedBack == 0 {
		t.Error("kept keys did not come to both of their ends")
	}
}

func TestSchedulesAreNeverWorse(t *testing.T) {
	var total scheduleTally
	check(t, 10, *soak/6, func(tb rapidTB) { compareSchedules(tb, timetables.Draw(tb.t, "timetable"), &total) })
	t.Log(total)
	if total.compared <= total.moves/4 || total.accelerated <= total.schedules/8 {
		t.Error("too few moves were compared, or too few schedules accelerated, to prove much")
	}
}

// check tries the fixed cases, or in a soak fresh ones for a time. A soak goes on after a failure.
func check(t *testing.T, fixedCases int, soakFor time.Duration, property func(rapidTB)) {
	const casesPerSeed = 10
	createRoles(t)
	try := func(t *testing.T, cases int) {
		seeded.Check(t, cases, func(rt *rapid.T) { property(rapidTB{t, rt}) })
	}
	if soakFor == 0 {
		try(t, fixedCases)
	}
	for end := time.Now().Add(soakFor); time.Now().Before(end); {
		seed := strconv.FormatUint(rand.Uint64(), 10)
		if err := flag.Set("rapid.seed", seed); err != nil {
			t.Fatal(err)
		}
		t.Run("rapid.seed="+seed, func(t *testing.T) { try(t, casesPerSeed) })
	}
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

// runner is harness.RunDirect, harness.RunProxied or runPooled.
type runner func(testing.TB, harness.Case) *harness.Run

// runPooled runs a case through the stack's pooler, without the proxy.
func runPooled(t testing.TB, c harness.Case) *harness.Run {
	script := c.Script
	c.Script = func(r *harness.Run) {
		r.Close()
		if r.URL = r.DB.URLVia(harness.Upstream(t)); c.User != "" {
			r.URL = harness.As(c.User, r.URL)
		}
		r.Client = harness.Dial(t, r.URL)
		script(r)
	}
	return harness.RunDirect(t, c)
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
