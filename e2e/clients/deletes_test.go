//go:build clients

package clients

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

// Each call deletes the parents up to 20,000, which are 200. Their key has no index.
const family = `INSERT INTO child (parent_id, note) SELECT 100 * (1 + i % 500), '' FROM generate_series(1, 50000) i;
	ALTER TABLE child DROP CONSTRAINT child_parent_id_fkey, ADD FOREIGN KEY (parent_id) REFERENCES parent {action}; ANALYZE;`

// deleteCalls is the table of deletes in docs/clients.md.
var deleteCalls = []call{
	{client: "Django", name: "`QuerySet.delete`", load: python("django.delete"), setup: "DEFERRABLE INITIALLY DEFERRED", accelerated: yes},
	{client: "SQLAlchemy", name: "`execute(delete(table).where(…))`", load: python("sqlalchemy.delete"), accelerated: yes},
	{client: "SQLAlchemy", name: "`Session.delete` of each", load: python("sqlalchemy.delete_each"), accelerated: no, advice: "`delete(table)`"},
	{client: "Rails", name: "`delete_all`", load: rails("delete_all"), accelerated: yes},
	{client: "Rails", name: "`in_batches.delete_all`", load: rails("in_batches"), accelerated: yes},
	{client: "Rails", name: "`destroy_all`", load: rails("destroy_all"), accelerated: no, advice: "`delete_all`"},
	{client: "Prisma", name: "`deleteMany`", load: prisma("deleteMany"), accelerated: yes},
}

func TestDeletes(t *testing.T) {
	for _, c := range deleteCalls {
		t.Run(strings.ReplaceAll(c.client+" "+c.name, "`", ""), func(t *testing.T) {
			t.Parallel()
			var shown string
			scenario := harness.Case{
				Setup: schema + strings.Replace(family, "{action}", cmp.Or(c.setup, "ON DELETE CASCADE"), 1), Flags: []string{},
				Script: func(r *harness.Run) { shown = c.load(r, makeRows(1, false)) },
			}
			direct := harness.RunDirect(t, scenario)
			want := shown
			if left := len(children(direct.Stored)); left != 30_000 {
				t.Fatalf("the direct run left %d children:\n%.2000s", left, want)
			}
			proxied := harness.RunProxied(t, scenario)
			if d := harness.Diff([]string{want}, []string{shown}) + harness.Diff(direct.Stored, proxied.Stored); d != "" {
				t.Errorf("the output or the stored rows differ %s", d)
			}
			outcome := map[answer]harness.Outcome{yes: harness.Accelerated, no: harness.Native}[c.accelerated]
			outcome(t, harness.Result{Direct: direct, Proxied: proxied})
		})
	}
}

func TestManualListsTheDeletes(t *testing.T) {
	table := "| Client | Delete | Accelerated | What helps |\n|---|---|---|---|\n"
	for _, c := range deleteCalls {
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", c.client, c.name, c.accelerated, c.advice)
	}
	if page := must(os.ReadFile(filepath.Join(harness.Root(t), "docs", "clients.md")))(t); !strings.Contains(string(page), table+"\n") {
		t.Errorf("docs/clients.md must have this table:\n%s", table)
	}
}
