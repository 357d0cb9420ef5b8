package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

const (
	resultsFile = "benchmarks.json"
	pageFile    = "benchmarks.md"
	chartFile   = "images/benchmarks.svg"

	publishedRounds = 3 // a row with fewer is shown but not saved
)

type results struct {
	Machine machine  `json:"machine"`
	Rows    []result `json:"rows"`
}

type machine struct {
	CPU       string `json:"cpu"`
	Cores     int    `json:"cores"`
	MemoryGiB int    `json:"memory_gib"`
	System    string `json:"system"`
	Go        string `json:"go"`
}

type result struct {
	Suite    string               `json:"suite"`
	Row      string               `json:"row"`
	Date     string               `json:"date"`
	Pgsluice string               `json:"pgsluice"`
	Postgres string               `json:"postgres"`
	Tool     string               `json:"tool,omitempty"` // another program that took part
	Scale    float64              `json:"scale"`
	Rounds   int                  `json:"rounds"`
	Seconds  float64              `json:"seconds,omitempty"` // measured time of each pgbench run
	Samples  map[string][]float64 `json:"samples"`           // by column, one for each round
	Note     string               `json:"note,omitempty"`
	Problem  string               `json:"problem,omitempty"`
}

func describeMachine() (machine, error) {
	memory, err := procKiB("/proc/meminfo", "MemTotal")
	cpu, unnamed := procField("/proc/cpuinfo", "model name")
	if unnamed != nil {
		cpu = runtime.GOARCH
	}
	return machine{
		CPU: cpu, Cores: runtime.NumCPU(), MemoryGiB: int(math.Round(memory / (1 << 20))),
		System: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version(),
	}, err
}

func (r result) has(column string) bool { return len(r.Samples[column]) > 0 }

func (r result) median(column string) float64 { return median(r.Samples[column]) }

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratio compares each round with itself. A shared machine has fast and slow spells, and two columns' medians may fall in different ones.
func (r result) ratio(of ratio) float64 {
	over, under := r.Samples[of.over], r.Samples[of.under]
	ratios := make([]float64, min(len(over), len(under)))
	for round := range ratios {
		ratios[round] = over[round] / under[round]
	}
	return median(ratios)
}

func readResults(docs string) (*results, error) {
	saved := &results{}
	if docs == "" {
		return saved, nil
	}
	path := filepath.Join(docs, resultsFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(content, saved)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s (remove it to start afresh): %w", path, err)
	}
	return saved, nil
}

func (all *results) index(suite, row string) int {
	return slices.IndexFunc(all.Rows, func(r result) bool { return r.Suite == suite && r.Row == row })
}

// from reports whether every result is of this version of pgsluice.
func (all *results) from(version string) bool {
	return !slices.ContainsFunc(all.Rows, func(r result) bool { return r.Pgsluice != version })
}

// merge replaces the row's earlier result. One file describes one machine.
func (all *results) merge(on machine, r result) {
	if all.Machine != on && len(all.Rows) > 0 {
		log.Print("Dropping the saved results, which come from another machine or Go version.")
		all.Rows = nil
	}
	all.Machine = on
	if i := all.index(r.Suite, r.Row); i >= 0 {
		all.Rows[i] = r
	} else {
		all.Rows = append(all.Rows, r)
	}
}

// prune drops the results of rows that no longer exist, and those with too few rounds.
func (all *results) prune(suites []suite) {
	all.Rows = slices.DeleteFunc(all.Rows, func(got result) bool {
		return got.Rounds < publishedRounds || !slices.ContainsFunc(suites, func(s suite) bool {
			return s.name == got.Suite && slices.ContainsFunc(s.rows, func(r row) bool { return r.name == got.Row })
		})
	})
}

// write saves the results and all that is drawn from them.
func (all *results) write(docs string) error {
	if docs == "" {
		return nil
	}
	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return fmt.Errorf("run from the root of the checkout, or give --docs: %w", err)
	}
	all.prune(publishedSuites())
	rendered, err := all.renderPage(string(page), publishedSuites())
	if err != nil {
		return err
	}
	encoded, err := json.MarshalIndent(all, "", " ")
	if err != nil {
		return err
	}
	files := map[string]string{pageFile: rendered, resultsFile: string(encoded) + "\n"}
	if bars := all.chartBars(publishedSuites()); len(bars) > 0 {
		files[chartFile] = drawChart(bars)
	}
	for name, content := range files {
		path := filepath.Join(docs, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
