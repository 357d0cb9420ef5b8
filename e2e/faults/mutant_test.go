package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// The build has neither the check nor the link's refusal to commit, so only the server's tripwire is left.
func TestABuildWithoutTheCheckCannotCommit(t *testing.T) {
	t.Parallel()
	binary := buildWith(t, "internal/engine/bracket.go",
		"if err := b.discharge(); err != nil", "if err := b.Driver.Wait(); err != nil",
		"b.release()", "b.phase, b.conn.triggers = released, gate.On")
	db := testdb.New(t, schema)
	proxy := harness.StartProxyWith(t, harness.ProxyOptions{Binary: binary, Upstream: harness.Upstream(t), Flags: []string{"--min-rows", "1"}})
	frozen := load{name: "a frozen copy", readies: 3, messages: func(key int) []harness.Message {
		return slices.Concat([]harness.Message{harness.Q("BEGIN; TRUNCATE c"), harness.Q("COPY c FROM STDIN (FREEZE)")},
			harness.CopyData(fmt.Sprintf("1\t%d\n", key)), []harness.Message{&pgproto3.CopyDone{}, harness.Q("COMMIT")})
	}}
	for _, l := range append(slices.Clone(loads), frozen) {
		c := harness.Dial(t, db.URLVia(proxy.Addr))
		c.Send(l.messages(badKey)...)
		refusals := c.Run(harness.Await(slices.Repeat([]byte{harness.Ready}, l.readies)...)).OfType(harness.Error)
		if len(refusals) != 1 || !strings.Contains(refusals[0].Fields.Message, "pgsluice has not checked") {
			t.Errorf("%s was not stopped by the tripwire:\n%s", l.name, c.Replies)
		}
	}
	db.Exec(t, "CREATE TABLE doomed (id int PRIMARY KEY); INSERT INTO doomed VALUES (1); CREATE TABLE heir (id int REFERENCES doomed ON DELETE CASCADE); INSERT INTO heir VALUES (1)")
	purger := harness.Dial(t, db.URLVia(proxy.Addr))
	if replies := purger.Query("DELETE FROM doomed"); !strings.Contains(replies.String(), "pgsluice has not checked") || len(purger.MustQuery("TABLE doomed").Rows()) != 1 {
		t.Errorf("a delete was not stopped by the tripwire:\n%s", replies)
	}
	if rows := harness.Dial(t, db.URL()).MustQuery("TABLE c").Rows(); len(rows) > 0 {
		t.Errorf("committed %q", rows)
	}
}

// buildWith builds the product with pairs of old and new text replaced in one file.
func buildWith(t *testing.T, file string, replacements ...string) string {
	t.Helper()
	root, dir := harness.Root(t), t.TempDir()
	source, err := os.ReadFile(filepath.Join(root, file))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(replacements, 2) {
		if strings.Count(string(source), pair[0]) != 1 {
			t.Fatalf("%s must hold %q once", file, pair[0])
		}
	}
	mutant, overlay, binary := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "pgsluice")
	mapping, _ := json.Marshal(map[string]any{"Replace": map[string]string{filepath.Join(root, file): mutant}})
	for path, content := range map[string]string{mutant: strings.NewReplacer(replacements...).Replace(string(source)), overlay: string(mapping)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "./cmd/pgsluice")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}
