// Package commands tests the binary's commands other than serve.
package commands

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

type outcome struct {
	stdout, stderr string
	code           int
}

// command runs the binary outside the checkout.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), env...)
	return cmd
}

func run(t *testing.T, env []string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (o outcome) expect(t *testing.T, code int, texts ...string) {
	t.Helper()
	if o.code != code {
		t.Fatalf("exit status %d, want %d\n%s%s", o.code, code, o.stdout, o.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Errorf("the output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
}

// jsonReport runs a command with --json. A field that Report lacks fails the test.
func jsonReport[Report any](t *testing.T, name, url string, code int) (report Report) {
	t.Helper()
	got := run(t, nil, name, "--json", url)
	got.expect(t, code)
	decoder := json.NewDecoder(strings.NewReader(got.stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&report); err != nil {
		t.Fatalf("%v in:\n%s", err, got.stdout)
	}
	return report
}
