package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const docsDir = "../../docs"

func TestManualShowsTheSavedResults(t *testing.T) {
	saved, err := readResults(docsDir)
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(filepath.Join(docsDir, pageFile))
	if err != nil {
		t.Fatal(err)
	}
	if rendered, err := saved.renderPage(string(page), publishedSuites()); err != nil || rendered != string(page) {
		t.Errorf("%s is out of date (%v): go run ./e2e/bench --render", pageFile, err)
	}
}

func TestRowsShowMediansAndWorstCounts(t *testing.T) {
	s := suite{columns: []column{{"A", "ms"}, {"B", "ms"}, {"Errors", count}}, ratios: []ratio{{"Gain", "A", "B"}}}
	a := []float64{12000, 90000, 11000}
	for want, got := range map[string]result{
		"| 12,000 | 2,000 | 7 | 10.0x |": {Samples: map[string][]float64{"A": a, "B": {2000, 9000, 1}, "Errors": {0, 7, 0}}},
		"| 12,000 | 2,001 |  | 5.9x |":   {Samples: map[string][]float64{"A": a, "B": {2001}}},
		"|  | 15.0 |  |  |":              {Samples: map[string][]float64{"B": {10, 20}}},
		"**(failed its check)**":         {Problem: "not accelerated"},
	} {
		if line := s.tableRow(row{}, got); !strings.Contains(line, want) {
			t.Errorf("got %s want %s", line, want)
		}
	}
}

func TestRowsSayWhetherTheyMeetTheirTargets(t *testing.T) {
	samples := map[string][]float64{offRoute.column: {899}, proxiedRoute.column: {1000}, sparedColumn: {70}}
	for goal, want := range map[target]string{
		{of: overOff, least: 0.8}:  "| 0.8x against off: met |",
		{of: overOff, least: 0.9}:  "| 0.9x against off: **missed** |",
		{of: overDirect, least: 1}: "| 1x against direct: not measured |",
		{spared: 70}:               "| 70% spared: met |",
		{spared: 71}:               "| 71% spared: **missed** |",
	} {
		s := suite{rows: []row{{target: goal}}}
		if line := s.tableRow(s.rows[0], result{Samples: samples}); !strings.Contains(line, want) {
			t.Errorf("got %s want %s", line, want)
		}
	}
}

func TestOnlyCurrentRowsWithEnoughRoundsAreKept(t *testing.T) {
	all := results{Rows: []result{{Suite: "s", Row: "a", Rounds: 3}, {Suite: "s", Row: "b", Rounds: 2}, {Suite: "s", Row: "gone", Rounds: 3}}}
	all.prune([]suite{{name: "s", rows: []row{{name: "a"}, {name: "b"}}}})
	if len(all.Rows) != 1 || all.Rows[0].Row != "a" {
		t.Errorf("kept %+v", all.Rows)
	}
}

func TestSideBySideFlagsALossOverFivePercent(t *testing.T) {
	for now, want := range map[float64]bool{50: false, 105: false, 106: true} {
		got := result{Samples: map[string][]float64{baselineColumn: {100}, proxiedRoute.column: {now}}}
		if lost(got) != want {
			t.Errorf("%g ms against 100: lost is %t", now, !want)
		}
	}
}

func TestResultsMergeByRowAndNotAcrossMachines(t *testing.T) {
	var all results
	all.merge(machine{Cores: 2}, result{Suite: "s", Row: "a", Rounds: 1})
	all.merge(machine{Cores: 2}, result{Suite: "s", Row: "b", Rounds: 1})
	all.merge(machine{Cores: 2}, result{Suite: "s", Row: "a", Rounds: 3})
	if len(all.Rows) != 2 || all.Rows[0].Rounds != 3 {
		t.Errorf("after a second run of one row: %+v", all.Rows)
	}
	if all.merge(machine{Cores: 8}, result{Suite: "s", Row: "b"}); len(all.Rows) != 1 {
		t.Errorf("after a run elsewhere: %+v", all.Rows)
	}
}

func TestBreakEvenIgnoresAWinBelowALoss(t *testing.T) {
	var rows []result
	for _, r := range []struct {
		name  string
		speed float64
	}{{"A of 1 rows", 1.1}, {"A of 2 rows", 0.9}, {"A of 3 rows", 1.2}, {"A of 4 rows", 2}, {"B of 1 rows", 0.5}} {
		rows = append(rows, result{Row: r.name, Samples: map[string][]float64{"off": {r.speed}, "on": {1}}})
	}
	const want = "Acceleration pays: A from 3 rows; B at no size measured."
	if got := breakEvens(ratio{over: "off", under: "on"}, rows); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChartIsWellFormed(t *testing.T) {
	chart := drawChart([]result{{Row: "a < b & c", Samples: map[string][]float64{"Direct": {800}, "Proxied": {100}, "No key": {50}, "Drop, load, add": {200}}}})
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart), &svg); err != nil {
		t.Fatal(err)
	}
	if texts := strings.Join(svg.Texts, "|"); !strings.Contains(texts, "a < b & c|800 ms|100 ms, 8.0x|") {
		t.Errorf("the chart says %s", texts)
	}
}
