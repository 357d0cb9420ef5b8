package main

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgsluice/internal/login"
)

func TestManualListsEveryFlagWithItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `--([a-z-]+)[^`]*` \\| (?:`([^`]*)` )?").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = row[2]
	}
	for _, command := range newParser(&commandLine{}).Model.Children {
		if command.Name != "serve" {
			continue
		}
		for _, flag := range command.Flags {
			if got, ok := documented[flag.Name]; !ok || got != flag.Default {
				t.Errorf("--%s: the manual has the default %q (listed: %v), want %q", flag.Name, got, ok, flag.Default)
			}
			delete(documented, flag.Name)
			if want := "PGSLUICE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); !slices.Equal(flag.Envs, []string{want}) {
				t.Errorf("--%s reads %q, want %s", flag.Name, flag.Envs, want)
			}
		}
	}
	if len(documented) > 0 {
		t.Errorf("the manual lists flags that do not exist: %q", documented)
	}
	for _, limit := range []string{
		fmt.Sprintf("| %d bytes |", login.MaxStartupSize),
		fmt.Sprintf("| %d bytes |", login.MaxAnswerSize),
		fmt.Sprintf("| %v |", login.ConnectTimeout),
	} {
		if !strings.Contains(strings.ReplaceAll(string(page), ",", ""), limit) {
			t.Errorf("the table of limits lacks %q", limit)
		}
	}
}

// An error from the parser is what exits with the usage status.
func TestLimitsOutOfRangeAreUsageErrors(t *testing.T) {
	for _, flag := range []string{
		"--min-rows=0", "--min-rows=-1", "--min-upserts=0", "--min-upserts=1000001", "--max-connections=0", "--memory-budget=0",
		"--inspect-limit=0", "--inspect-limit=2GiB", "--login-timeout=0s", "--drain-delay=-1s", "--drain-timeout=-1s", "--slow-statement=-1s",
	} {
		name, _, _ := strings.Cut(flag, "=")
		if _, err := newParser(&commandLine{}).Parse([]string{"serve", "--upstream=5432", flag}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

// The systemd unit restarts the proxy after any failure but the usage status.
func TestOnlyABusyAddressIsWorthARestart(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	for flag, want := range map[string]int{
		"--listen=0.0.0.0:0": exitUsage, "--allow-from=example": exitUsage, "--tls-required": exitUsage,
		"--listen=" + busy.Addr().String(): exitFailure,
	} {
		if got := execute([]string{"serve", "--upstream=/nonexistent", flag}); got != want {
			t.Errorf("%s: status %d, want %d", flag, got, want)
		}
	}
}

func TestByteSize(t *testing.T) {
	const invalid = -1
	for text, want := range map[string]byteSize{
		"512": 512, "4kB": 4 << 10, "64MiB": 64 << 20, "64 MB": 64 << 20, "2g": 2 << 30,
		"": invalid, "MiB": invalid, "-1": invalid, "1.5GiB": invalid, "1TiB": invalid, "9000000000GiB": invalid,
	} {
		var got byteSize
		if got.UnmarshalText([]byte(text)) != nil {
			got = invalid
		}
		if got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}
