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
	if rendered, err := saved.renderPage(string(page), allSuites()); err != nil || rendered != string(page) {
		t.Errorf("%s is out of date (%v): go run ./e2e/bench --render", pageFile, err)
	}
}

func TestRowsShowMediansAndJudgeTargets(t *testing.T) {
	s := allSuites()[0]
	samples := func(proxied ...float64) map[string][]float64 {
		return map[string][]float64{"Direct": {90000, 12000, 11000}, "Proxied": proxied, "No key": {30}, "Drop, load, add": {100, 200}}
	}
	for want, got := range map[string]result{
		"| 12,000 | 2,000 | 30.0 | 150 | 6.0x | 6x: met |":        {Samples: samples(2000, 1, 9000)},
		"| 12,000 | 2,001 | 30.0 | 150 | 5.9x | 6x: **missed** |": {Samples: samples(2001)},
		"| 12.0x | 6x: **missed** |":                              {Samples: samples(1000), Problem: "not accelerated"},
	} {
		if line := s.tableRow(s.rows[0], got); !strings.Contains(line, want) {
			t.Errorf("got %s want %s", line, want)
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
