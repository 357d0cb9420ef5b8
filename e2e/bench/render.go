package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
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
	var shown []result
	for _, r := range s.rows {
		if i := all.index(s.name, r.name); i >= 0 {
			body += s.tableRow(r, all.Rows[i])
			shown = append(shown, all.Rows[i])
		}
	}
	if len(shown) == 0 {
		return notMeasured
	}
	if s.footer != nil {
		body += "\n" + s.footer(shown) + "\n"
	}
	return s.tableHeader() + body
}

func (s suite) tableHeader() string {
	cells := []string{s.subject}
	for _, c := range s.columns {
		cells = append(cells, c.name+" ("+c.unit+")")
	}
	for _, r := range s.ratios {
		cells = append(cells, r.name)
	}
	if s.targeted {
		cells = append(cells, "Target")
	}
	if s.note != "" {
		cells = append(cells, s.note)
	}
	cells = append(cells, "Rounds")
	return tableLine(cells) + "|---" + strings.Repeat("|--:", len(cells)-1) + "|\n"
}

func (s suite) tableRow(r row, got result) string {
	cells := []string{r.name}
	if got.Scale != 1 {
		cells[0] += fmt.Sprintf(" (at scale %g)", got.Scale)
	}
	if got.Problem != "" {
		cells[0] += " **(failed its check)**"
	}
	for _, c := range s.columns {
		cells = append(cells, formatNumber(got.median(c.name)))
	}
	for _, of := range s.ratios {
		cells = append(cells, formatRatio(got.ratio(of)))
	}
	if s.targeted {
		cells = append(cells, s.judge(r, got))
	}
	if s.note != "" {
		cells = append(cells, got.Note)
	}
	rounds := strconv.Itoa(got.Rounds)
	if got.Seconds > 0 {
		rounds += fmt.Sprintf(" × %g s", got.Seconds)
	}
	return tableLine(append(cells, rounds))
}

// judge lists the row's targets in the order of the columns, each with its outcome.
func (s suite) judge(r row, got result) string {
	var outcomes []string
	add := func(target string, met bool) {
		if met && got.Problem == "" {
			outcomes = append(outcomes, target+": met")
		} else {
			outcomes = append(outcomes, target+": **missed**")
		}
	}
	for _, c := range s.columns {
		if limit, ok := r.atMost[c.name]; ok {
			add(fmt.Sprintf("≤ %g %s", limit, c.unit), got.median(c.name) <= limit)
		}
	}
	for _, of := range s.ratios {
		if floor, ok := r.atLeast[of.name]; ok {
			add(fmt.Sprintf("%gx", floor), got.ratio(of) >= floor)
		}
	}
	if len(outcomes) == 0 {
		return "none"
	}
	return strings.Join(outcomes, "; ")
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// formatRatio rounds down, so that a missed target never looks met.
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
	digits := fmt.Sprintf("%.0f", value)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
