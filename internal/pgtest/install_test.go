package pgtest

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemPackagesWaitForConsent(t *testing.T) {
	dir := t.TempDir()
	calls := filepath.Join(dir, "calls")
	for _, program := range []string{"apt-get", "sudo"} {
		if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\necho \"$@\" >>"+calls+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	for _, consent := range []bool{false, true} {
		var asked string
		err := installFromSystem(t.Context(), 15, io.Discard, func(question string) bool {
			asked = question
			return consent
		})
		if !strings.Contains(asked, "apt-get install --yes --no-install-recommends postgresql-15\n") {
			t.Errorf("the question does not show the command: %q", asked)
		}
		if (err == nil) != consent || exists(calls) != consent {
			t.Errorf("consent %v: error %v, installer ran: %v", consent, err, exists(calls))
		}
	}
}

func TestAnInstallationRunsUntilItHasFinishedOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "prefix")
	for i, c := range []struct {
		status string
		whole  bool
	}{{"1", false}, {"0", true}, {"1", true}} {
		err := install(t.Context(), io.Discard, "a test", dir, "proof", "sh", "-c", `mkdir "$0" && : >"$0/proof" && exit $1`, dir, c.status)
		if (err == nil) != c.whole || installed(dir, "proof") != c.whole {
			t.Errorf("attempt %d: error %v, installed: %v", i, err, installed(dir, "proof"))
		}
	}
}
