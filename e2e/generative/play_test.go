package generative

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

// side is what one run of a scenario showed.
type side struct {
	*harness.Run
	replies []harness.Replies // by step
	checks  []harness.Checks  // by step; those of consecutive steps that are no loads count for the last
	orphans string
}

func (s *scenario) play(t testing.TB, run runner) *side {
	result := &side{checks: make([]harness.Checks, len(s.steps))}
	result.Run = run(t, s.asCase(func(r *harness.Run) {
		loaded := false // in this episode
		for i, step := range s.steps {
			if s.hasSequence && step.load {
				// A failing load may use up more values.
				r.Aside().MustQuery(fmt.Sprintf("SELECT setval('c_n_seq', %d)", 100_000*i+1))
			}
			start := len(r.Replies)
			step.run(r)
			result.replies = append(result.replies, r.Replies[start:])
			last := i+1 == len(s.steps) || s.steps[i+1].episode != step.episode
			if step.load || loaded && (last || s.steps[i+1].load && (len(r.Replies) > start || !s.steps[i-1].load)) {
				result.checks[i] = harness.TakeChecks(t, r.DB)
			}
			loaded = (loaded || step.load) && !last
		}
		result.orphans = r.Aside().MustQuery(s.orphanQuery()).Rows()[0]
	}))
	// The harness's own last query, which shows the session's settings.
	result.replies = append(result.replies, result.Replies[len(slices.Concat(result.replies...)):])
	return result
}

func (s *scenario) asCase(script harness.Step) harness.Case {
	return harness.Case{Setup: strings.Join(s.setup, ";\n"), User: s.user, Flags: s.minRows.flags(), Script: script}
}

func compareScenario(t testing.TB, s *scenario, total *tally) {
	direct, proxied := s.play(t, harness.RunDirect), s.play(t, harness.RunProxied)
	if proxied.orphans != "0" && !s.keysLapse {
		t.Fatalf("%s orphans were committed, and %s in the direct run", proxied.orphans, direct.orphans)
	}
	fault := s.judge(direct, proxied)
	if fault != "" && harness.Pooled() {
		direct = s.play(t, runPooled)
		fault = s.judge(direct, proxied)
	}
	if fault != "" {
		t.Fatal(fault)
	}
	total.add(s, direct, proxied)
}

func (s *scenario) judge(direct, proxied *side) string {
	for i, step := range append(slices.Clip(s.steps), step{text: "the settings at the end"}) {
		checks, deleted := s.soFar(i, step.episode, proxied)
		if step.mayBeRefused && refusedBlindCommit(proxied.replies[i]) || nothingWasOwed(direct.replies[i], proxied.replies[i], checks, deleted) ||
			checkedAtHandBack(s.steps[:i], step.episode, direct.replies[i], proxied.replies[i]) {
			return "" // the sides have parted
		}
		if d := difference(step, direct.replies[i], proxied.replies[i]); d != "" {
			return fmt.Sprintf("replies to step %d differ %s%s", i, d, s.episodeUpTo(i, direct))
		}
	}
	if d := harness.Diff(direct.Stored, proxied.Stored); d != "" {
		return "stored rows differ " + d
	}
	return ""
}

// soFar returns an episode's checks, and whether it has deleted rows before a step.
func (s *scenario) soFar(before, episode int, run *side) (sum harness.Checks, deleted bool) {
	deletes := func(tag string) bool { return strings.HasPrefix(tag, "DELETE") && tag != "DELETE 0" }
	for i, step := range s.steps {
		if step.episode == episode {
			sum.Lookups, sum.HandBacks = sum.Lookups+run.checks[i].Lookups, sum.HandBacks+run.checks[i].HandBacks
			deleted = deleted || i < before && slices.ContainsFunc(run.replies[i].Tags(), deletes)
		}
	}
	return sum, deleted
}

// episodeUpTo lists the steps that led to one, each with Postgres's tags and errors.
func (s *scenario) episodeUpTo(last int, direct *side) string {
	var b strings.Builder
	for i, step := range s.steps {
		if i <= last && last < len(s.steps) && step.episode == s.steps[last].episode {
			fmt.Fprintf(&b, "%d: %v %v %s\n", i, direct.replies[i].Tags(), direct.replies[i].Errors(), step.text)
		}
	}
	return b.String()
}
