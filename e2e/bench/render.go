package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const notMeasured = "Not measured.\n"

// renderPage replaces the text between each "<!-- bench:NAME -->" and the next "<!-- /bench -->".
func (all *results) renderPage(page string, suites []suite) (string, error) {
	sections := map[string]string{"machine": all.describe(), "chart": ""}
	if len(all.chartBars(suites)) > 0 {
		sections["chart"] = "![Time of each load, direct and proxied](" + chartFile + ")\n"
	}
	for _, s := range suites {
		sections[s.name] = all.table(s)
	}
	for name, content := range sections {
		begin, end := "<!-- bench:"+name+" -->\n", "<!-- /bench -->"
		before, rest, begun := strings.Cut(page, begin)
		old, after, ended := strings.Cut(rest, end)
		if !begun || !ended || strings.Contains(old, "<!-- bench:") {
			return "", fmt.Errorf("%s needs a line %s and then a line %s", pageFile, strings.TrimSpace(begin), end)
		}
		page = before + begin + "\n" + content + "\n" + end + after
	}
	return page, nil
}

func (all *results) describe() string {
	if len(all.Rows) == 0 {
		return notMeasured
	}
	distinct := func(field func(result) string) string {
		var values []string
		for _, r := range all.Rows {
			if value := field(r); value != "" && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return strings.Join(values, ", ")
	}
	m := all.Machine
	return fmt.Sprintf("- Machine: %s, %d cores, %d GiB, %s. Client, proxy and server share it.\n", m.CPU, m.Cores, m.MemoryGiB, m.System) +
		fmt.Sprintf("- pgsluice %s, built with %s.\n", distinct(func(r result) string { return r.Pgsluice }), m.Go) +
		fmt.Sprintf("- PostgreSQL %s.\n", strings.TrimSuffix(
			distinct(func(r result) string { return r.Postgres })+"; "+distinct(func(r result) string { return r.Tool }), "; ")) +
		fmt.Sprintf("- Measured on %s.\n", distinct(func(r result) string { return r.Date }))
}

func (all *results) table(s suite) string {
	var body string
	for _, r := range s.rows {
		if i := all.index(s.name, r.name); i >= 0 {
			body += s.tableRow(r, all.Rows[i])
		}
	}
	if body == "" {
		return notMeasured
	}
	headings := append([]string{s.subject}, s.headings()...)
	return tableLine(headings) + "|---" + strings.Repeat("|--:", len(headings)-1) + "|\n" + body
}

func (s suite) hasTargets() bool {
	return slices.ContainsFunc(s.rows, func(r row) bool { return r.target != target{} })
}

// verdict gives the target, and says whether the result meets it.
func (goal target) verdict(got result) string {
	text, least, reached := fmt.Sprintf("%gx %s", goal.least, strings.ToLower(goal.of.name)), goal.least, got.ratio(goal.of)
	if goal.spared > 0 {
		text, least, reached = fmt.Sprintf("%g%% spared", goal.spared), goal.spared, got.median(sparedColumn)
	}
	switch {
	case least == 0:
		return ""
	case math.IsNaN(reached):
		return text + ": not measured"
	case reached >= least && got.Problem == "":
		return text + ": met"
	}
	return text + ": **missed**"
}

// headings names what cells returns.
func (s suite) headings() (headings []string) {
	for _, c := range s.columns {
		if c.unit == count {
			headings = append(headings, c.name)
		} else {
			headings = append(headings, c.name+" ("+c.unit+")")
		}
	}
	for _, r := range s.ratios {
		headings = append(headings, r.name)
	}
	if s.note != "" {
		headings = append(headings, s.note)
	}
	if s.hasTargets() {
		headings = append(headings, "Target")
	}
	return append(headings, "Rounds")
}

// cells leaves empty what the row does not measure.
func (s suite) cells(r row, got result) (cells []string) {
	for _, c := range s.columns {
		switch {
		case !got.has(c.name):
			cells = append(cells, "")
		case c.unit == count: // a median would hide the one round that failed
			cells = append(cells, formatWhole(slices.Max(got.Samples[c.name])))
		default:
			cells = append(cells, formatNumber(got.median(c.name)))
		}
	}
	for _, of := range s.ratios {
		if got.has(of.over) && got.has(of.under) {
			cells = append(cells, formatRatio(got.ratio(of)))
		} else {
			cells = append(cells, "")
		}
	}
	if s.note != "" {
		cells = append(cells, got.Note)
	}
	if s.hasTargets() {
		cells = append(cells, r.target.verdict(got))
	}
	rounds := strconv.Itoa(got.Rounds)
	if got.Seconds > 0 {
		rounds += fmt.Sprintf(" × %g s", got.Seconds)
	}
	return append(cells, rounds)
}

func (s suite) tableRow(r row, got result) string {
	name := got.Row
	if got.Scale != 1 {
		name += fmt.Sprintf(" (at scale %g)", got.Scale)
	}
	if got.Problem != "" {
		name += " **(failed its check)**"
	}
	return tableLine(append([]string{name}, s.cells(r, got)...))
}

// summary is a row for the terminal, where a wide table would not line up.
func (s suite) summary(r row, got result) string {
	var parts []string
	headings := s.headings()
	for i, cell := range s.cells(r, got) {
		if cell != "" {
			parts = append(parts, headings[i]+": "+cell)
		}
	}
	return strings.Join(parts, " | ")
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// formatRatio rounds down, so that a loss never looks like a tie.
func formatRatio(value float64) string {
	const slack = 1e-9 // 1.15 * 100 is a little under 115
	if value >= 3 {
		return fmt.Sprintf("%.1fx", math.Floor(value*10+slack)/10)
	}
	return fmt.Sprintf("%.2fx", math.Floor(value*100+slack)/100)
}

func formatNumber(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.1f", value)
	}
	return formatWhole(value)
}

func formatWhole(value float64) string { return humanize.Comma(int64(math.Round(value))) }
