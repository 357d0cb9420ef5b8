package harness

import (
	"slices"
	"testing"
)

// Outcome checks what the proxy did with a Case, beyond giving equal results.
type Outcome func(testing.TB, Result)

// Accelerated demands, from the server's statistics, that the proxy looked the
// keys up and that Postgres checked none row by row.
func Accelerated(t testing.TB, r Result) {
	t.Helper()
	if r.Direct.Checks.Native == 0 {
		t.Errorf("the case proves nothing: Postgres checks no key in the direct run")
	}
	if got := r.Proxied.Checks; got.Native != 0 || got.Lookups == 0 {
		t.Errorf("not accelerated: the server counts %+v", got)
	}
}

// Batched demands that the proxy looked keys up. It suits loads that also hand
// rows back to Postgres, as those with a missing key do.
func Batched(t testing.TB, r Result) {
	t.Helper()
	if got := r.Proxied.Checks; got.Lookups == 0 {
		t.Errorf("no batched lookup: the server counts %+v", got)
	}
}

// HandedBack demands that the proxy kept a load's keys, and then gave its rows to Postgres.
func HandedBack(t testing.TB, r Result) {
	t.Helper()
	if got := r.Proxied.Checks; got.HandBacks == 0 {
		t.Errorf("no rows were handed back: the server counts %+v", got)
	}
}

// Native demands that Postgres checked the keys just as in the direct run.
func Native(t testing.TB, r Result) {
	t.Helper()
	if r.Proxied.Checks != r.Direct.Checks {
		t.Errorf("not left to Postgres: the server counts %+v, and %+v in the direct run", r.Proxied.Checks, r.Direct.Checks)
	}
}

// Declined is Native, with a verdict that gives this reason code.
func Declined[Code ~string](reason Code) Outcome {
	return func(t testing.TB, r Result) {
		t.Helper()
		Native(t, r)
		Reason(reason)(t, r)
	}
}

// Reason demands a verdict that declines with this reason code.
func Reason[Code ~string](reason Code) Outcome {
	return func(t testing.TB, r Result) {
		t.Helper()
		// The script ended some round trips ago, so only the log's pipe is awaited.
		if !within(Patience/8, func() bool {
			return slices.ContainsFunc(r.Proxied.Verdicts(0), func(v Verdict) bool { return !v.Accelerated && v.Reason == string(reason) })
		}) {
			t.Errorf("no verdict declines with %q", reason)
		}
	}
}

// All demands every one of the outcomes.
func All(outcomes ...Outcome) Outcome {
	return func(t testing.TB, r Result) {
		t.Helper()
		for _, outcome := range outcomes {
			outcome(t, r)
		}
	}
}

// Expect runs the steps, and demands an outcome of them alone. The steps should
// end their transaction: the server counts a query when its portal closes.
func Expect(label string, want Outcome, steps ...Step) Step {
	return func(r *Run) {
		r.takeChecks()
		Steps(steps...)(r)
		r.parts = append(r.parts, part{label, want, r.takeChecks()})
	}
}

type part struct {
	label  string
	want   Outcome
	checks Checks
}

func (r *Run) takeChecks() Checks {
	taken := TakeChecks(r.T, r.DB)
	r.Checks.Native += taken.Native
	r.Checks.Lookups += taken.Lookups
	r.Checks.HandBacks += taken.HandBacks
	return taken
}

func (r Result) judgeParts(t testing.TB) {
	t.Helper()
	direct, proxied := *r.Direct, *r.Proxied
	for i, p := range direct.parts {
		direct.Checks, proxied.Checks = p.checks, proxied.parts[i].checks
		p.want(labelled{t, p.label}, Result{&direct, &proxied})
	}
}

// labelled says which part of a script a complaint is about.
type labelled struct {
	testing.TB
	label string
}

func (l labelled) Errorf(format string, args ...any) {
	l.Helper()
	l.TB.Errorf("%s: "+format, append([]any{l.label}, args...)...)
}
