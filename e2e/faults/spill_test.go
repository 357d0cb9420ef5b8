package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// The keys of a wide load are several times the budget. Key 0 has no parent.
const (
	smallBudget = "256KiB"
	wideRows    = 6000
	wideKey     = "%0200d"
)

var wideSchema = fmt.Sprintf(`
	CREATE UNLOGGED TABLE p (id text COLLATE "C" PRIMARY KEY);
	CREATE UNLOGGED TABLE c (id int, pid text COLLATE "C" REFERENCES p);
	INSERT INTO p SELECT lpad(k::text, 200, '0') FROM generate_series(1, %d) k`, wideRows)

// wideLoads make a load that uses every key from first on, scattered.
var wideLoads = map[string]func(first int) harness.Step{
	"copy": func(first int) harness.Step {
		var data strings.Builder
		for i := range wideRows {
			fmt.Fprintf(&data, "%d\t"+wideKey+"\n", i, first+(i+1)*7919%wideRows)
		}
		return harness.Copy("COPY c FROM STDIN", harness.Chunks(data.String(), 1<<16)...)
	},
	"select": func(first int) harness.Step {
		return harness.Query(fmt.Sprintf(
			"INSERT INTO c SELECT i, lpad((%d + i * 7919 %% %d)::text, 200, '0') FROM generate_series(1, %[2]d) i", first, wideRows))
	},
}

func newSpillRig(t *testing.T) (r *rig, tempDir string) {
	tempDir = t.TempDir()
	return newRig(t, testdb.Server(t), wideSchema, "--memory-budget", smallBudget, "--temp-dir", tempDir), tempDir
}

// That these loads do spill is shown by their failing without a disk.
func TestSpilledKeysGiveRightResults(t *testing.T) {
	t.Parallel()
	r, tempDir := newSpillRig(t)
	client := r.dial()
	for name, load := range wideLoads {
		// The missing key sorts first in one load, and last in the other.
		for _, first := range []int{0, 2} {
			got, want := client.Run(load(first)), r.aside.Run(load(first))
			if d := harness.Diff(want.Lines(), got.Lines()); d != "" || !slices.Equal(got.Errors(), []string{foreignKeyViolation}) {
				t.Errorf("%s from key %d gives %v; replies differ %s", name, first, got.Errors(), d)
			}
		}
		harness.TakeChecks(t, r.db)
		if got := client.Run(load(1)); got.Errors() != nil {
			t.Errorf("%s: %s", name, got)
		}
		if checks := harness.TakeChecks(t, r.db); checks.Native != 0 || checks.Lookups == 0 {
			t.Errorf("%s is not accelerated: %+v", name, checks)
		}
	}
	if stored := r.value("SELECT count(*) FROM c"); stored != fmt.Sprint(len(wideLoads)*wideRows) || r.orphans() != "0" {
		t.Errorf("%s rows are stored, with %s orphans", stored, r.orphans())
	}
	if left, err := os.ReadDir(tempDir); err != nil || len(left) > 0 {
		t.Errorf("left in --temp-dir: %v, %v", left, err)
	}
	r.hangUp(client)
	r.awaitNoLeak()
}

func TestHeldRepliesSpill(t *testing.T) {
	t.Parallel()
	r, _ := newSpillRig(t)
	const load = "INSERT INTO c SELECT k, lpad('1', 200, '0') FROM generate_series(1, 500) k RETURNING id, repeat(id::text, 1000)"
	client := r.dial()
	got := client.Query(load)
	if checks := harness.TakeChecks(t, r.db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not accelerated: %+v", checks)
	}
	if d := harness.Diff(r.aside.MustQuery(load).Lines(), got.Lines()); d != "" {
		t.Errorf("replies differ %s", d)
	}
	r.hangUp(client)
	r.awaitNoLeak()
}

func TestAbandonedLoadClosesItsFiles(t *testing.T) {
	t.Parallel()
	r, _ := newSpillRig(t)
	client := r.dial()
	client.Run(harness.Send(harness.Q("COPY c FROM STDIN")), harness.Await(harness.CopyIn))
	withoutFiles := r.usage().files
	for key := 1; key <= wideRows; key += 1000 {
		var data strings.Builder
		for i := range 1000 {
			fmt.Fprintf(&data, "0\t"+wideKey+"\n", key+i)
		}
		client.Send(harness.CopyData(data.String())...)
	}
	harness.Eventually(t, "the keys to spill", func() bool { return r.usage().files > withoutFiles })
	r.hangUp(client)
	r.awaitNoLeak()
	if stored := r.value("SELECT count(*) FROM c"); stored != "0" {
		t.Errorf("%s rows are stored", stored)
	}
}

func TestMissingTempDirFailsTheLoadCleanly(t *testing.T) {
	t.Parallel()
	r, tempDir := newSpillRig(t)
	if err := os.Remove(tempDir); err != nil {
		t.Fatal(err)
	}
	r.expectCleanFailure(func() error { return os.Mkdir(tempDir, 0o700) })
}

// expectCleanFailure runs loads that cannot spill, and then, after mend, one that can.
func (r *rig) expectCleanFailure(mend func() error) {
	client := r.dial()
	for name, load := range wideLoads {
		failures := client.Run(load(1)).OfType(harness.Error)
		if len(failures) != 1 || failures[0].Fields.Severity != "ERROR" || !strings.Contains(failures[0].Text, "temp") {
			r.t.Fatalf("%s: want one error that names the cause, got:\n%s", name, failures)
		}
		client.MustQuery("BEGIN; SAVEPOINT s")
		client.Run(load(1))
		if got := client.Query("SELECT 1").Errors(); !slices.Equal(got, []string{inFailedTransaction}) {
			r.t.Errorf("%s left its transaction usable: %v", name, got)
		}
		client.MustQuery("ROLLBACK TO s")
		if !triggersAreOn(client) {
			r.t.Errorf("%s left triggers off", name)
		}
		client.MustQuery("ROLLBACK TO s; COMMIT")
	}
	if err := mend(); err != nil {
		r.t.Fatal(err)
	}
	client.Run(wideLoads["copy"](1))
	if stored := r.value("SELECT count(*) FROM c"); stored != fmt.Sprint(wideRows) {
		r.t.Errorf("%s rows are stored; want those of the last load alone", stored)
	}
	r.hangUp(client)
	r.awaitNoLeak()
}
