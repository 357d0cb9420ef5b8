package run

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"pgsluice/internal/telemetry"
	"pgsluice/proxy"
)

func TestReportIsBoundedAndRanksEachFixOnce(t *testing.T) {
	r := &report{}
	log := slog.New(r)
	log.Info("connected")
	a := proxy.Account{
		Tables: []telemetry.Table{{Table: "cut\x1b[2J", Counts: telemetry.Counts{Failed: 1}, SQLState: "08006"}},
		Advice: []telemetry.Advice{{Table: "one", Reason: "user_trigger", Fix: "Disable it.", CouldSaveMS: 2000}},
	}
	for i := range maxTableLines + 1 {
		a.Tables = append(a.Tables, telemetry.Table{Table: fmt.Sprint(i), Counts: telemetry.Counts{Inserted: 1234567}})
		a.Advice = append(a.Advice, telemetry.Advice{Table: fmt.Sprint(i), Reason: "no_privilege", Fix: "Grant it.", CouldSaveMS: 100})
		log.Warn("login failed", "error", i)
	}
	text := r.text(telemetry.Join(a), proxy.ModeOn, false)
	for part, want := range map[string]int{
		"1,234,567": maxTableLines - 1, "and 2 more tables": 1, "Grant it.": 1, "login failed": maxProblems,
		"FAILED (08006)\n": 1, "\x1b": 0, "and 26 more: could save an estimated 3.1s": 1,
	} {
		if got := strings.Count(text, part); got != want {
			t.Errorf("%q appears %d times, want %d", part, got, want)
		}
	}
	if strings.Index(text, "Grant it.") > strings.Index(text, "Disable it.") {
		t.Errorf("the lesser fix comes first:\n%s", text)
	}
}
