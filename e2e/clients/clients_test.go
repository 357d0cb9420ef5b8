//go:build clients

package clients

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

// A call is one way in which a client loads rows into the table child.
type call struct {
	client, name string
	load         loader
	rows         int    // 0 for manyRows
	setup        string // after the schema

	accelerated answer // with default flags
	pipelined   bool
	inParts     bool            // each too small to pay for the first reading of the table's definition
	lowered     harness.Outcome // with --min-rows 1; nil where that changes nothing
	advice      string
}

// A loader returns all that the client showed its user.
type loader func(r *harness.Run, rows []row) string

type answer string

const (
	yes answer = "Yes"
	no  answer = "No"
	// onceStanding is for small batches, of which Postgres checks the first few.
	onceStanding answer = "Yes, in a transaction"
)

func TestClients(t *testing.T) {
	for _, c := range calls {
		for _, bad := range []bool{false, true} {
			name := strings.NewReplacer("`", "", "/", "").Replace(c.client + " " + c.name)
			t.Run(name+"/"+map[bool]string{false: "good", true: "bad"}[bad], func(t *testing.T) {
				t.Parallel()
				c.compare(t, bad)
			})
		}
	}
}

func (c call) compare(t *testing.T, bad bool) {
	rows := makeRows(c.rows, bad)
	var shown string
	scenario := harness.Case{Setup: schema + c.setup, Script: func(r *harness.Run) {
		shown = strings.ReplaceAll(c.load(r, rows), r.DB.Name, "DATABASE")
	}}
	direct := harness.RunDirect(t, scenario)
	want := shown
	if bad && !strings.Contains(want, fmt.Sprintf("(parent_id)=(%d)", missingKey)) {
		t.Fatalf("the direct run does not report the bad key:\n%.2000s", want)
	}
	if !bad && !slices.Equal(children(direct.Stored), storedForm(rows)) {
		t.Fatalf("the direct run did not store the rows:\n%.2000s", want)
	}

	proxied := func(outcome harness.Outcome, flags ...string) {
		scenario.Flags = append([]string{}, flags...)
		run := harness.RunProxied(t, scenario)
		if d := harness.Diff(strings.Split(want, "\n"), strings.Split(shown, "\n")); d != "" {
			t.Errorf("%v: the client's output differs %s", flags, d)
		}
		if d := harness.Diff(direct.Stored, run.Stored); d != "" {
			t.Errorf("%v: stored rows differ %s", flags, d)
		}
		if !bad && run.Checks.HandBacks > 0 {
			t.Errorf("%v: sound rows were handed back", flags)
		}
		outcome(t, harness.Result{Direct: direct, Proxied: run})
		if verdicts := run.Verdicts(0); t.Failed() {
			t.Fatalf("%v: %d verdicts, first %+v", flags, len(verdicts), verdicts[:min(3, len(verdicts))])
		}
	}
	accelerated := batched
	switch {
	case c.pipelined:
		accelerated = mostlyBatched
	case c.inParts:
		accelerated = batchedAfter(3000)
	}
	switch c.accelerated {
	case yes:
		proxied(accelerated)
	case no:
		proxied(harness.Native)
	case onceStanding:
		// With one key, a batch of 100 rows pays only if the server is very close.
		scenario.Setup += strings.Repeat(";ALTER TABLE child ADD FOREIGN KEY (parent_id) REFERENCES parent", 2)
		oneKey := direct
		direct = harness.RunDirect(t, scenario)
		proxied(mostlyBatched)
		direct, scenario.Setup = oneKey, schema+c.setup
	}
	if c.lowered != nil {
		proxied(c.lowered, "--min-rows", "1")
	}
}

// batched lets Postgres check only the rows that the proxy hands back: one, or all of a deferred key's.
var batched = batchedAfter(0)

func batchedAfter(rows int64) harness.Outcome {
	return func(t testing.TB, r harness.Result) {
		t.Helper()
		if got := r.Proxied.Checks; got.Lookups == 0 || got.Native > rows+1 && got.HandBacks == 0 || r.Direct.Checks.Native < 50 {
			t.Errorf("not accelerated: the server counts %+v, and %+v in the direct run", got, r.Direct.Checks)
		}
	}
}

// mostlyBatched suits pipelines. A pause or a statement of another shape ends
// a run of them, and Postgres checks the runs that are too short.
func mostlyBatched(t testing.TB, r harness.Result) {
	t.Helper()
	if got := r.Proxied.Checks; got.Lookups == 0 || got.Native >= r.Direct.Checks.Native/2 {
		t.Errorf("mostly not accelerated: the server counts %+v, and %+v in the direct run", got, r.Direct.Checks)
	}
}

// equalOnly suits a call whose acceleration nobody should rely on.
func equalOnly(testing.TB, harness.Result) {}

var update = flag.Bool("update", false, "rewrite the table in docs/clients.md")

func TestManualListsTheCalls(t *testing.T) {
	const header = "| Client | Call | Accelerated | What helps |\n|---|---|---|---|\n"
	var table strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", c.client, c.name, c.accelerated, c.advice)
	}
	path := filepath.Join(harness.Root(t), "docs", "clients.md")
	page := string(must(os.ReadFile(path))(t))
	before, rest, found := strings.Cut(page, header)
	_, after, _ := strings.Cut("\n"+rest, "\n\n")
	want := before + header + table.String() + "\n" + after
	switch {
	case !found:
		t.Fatalf("%s lacks the table", path)
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case page != want:
		t.Errorf("the table in %s is stale; run make test-clients TESTFLAGS='-run Manual -update'", path)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
