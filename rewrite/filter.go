package rewrite

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// TableFilter selects the tables that may be accelerated. The zero value selects all.
type TableFilter struct {
	include, exclude []string
}

// NewTableFilter returns a filter of shell-style patterns. One with a dot
// matches schema.table; any other matches the table's name in any schema.
// Exclusion wins, and no inclusions means all tables.
func NewTableFilter(include, exclude []string) (TableFilter, error) {
	for _, pattern := range slices.Concat(include, exclude) {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return TableFilter{}, fmt.Errorf("table pattern %q is malformed: write it like orders, sales.* or *.events_[0-9]*", pattern)
		}
	}
	return TableFilter{include: include, exclude: exclude}, nil
}

// Allows reports whether the table may be accelerated.
func (f TableFilter) Allows(schema, table string) bool {
	matches := func(pattern string) bool {
		name := table
		if strings.Contains(pattern, ".") {
			name = schema + "." + table
		}
		// To path.Match a slash is a separator; in a table's name it is not.
		plain := strings.NewReplacer("/", "\x00")
		matched, _ := path.Match(plain.Replace(pattern), plain.Replace(name))
		return matched
	}
	return !slices.ContainsFunc(f.exclude, matches) && (len(f.include) == 0 || slices.ContainsFunc(f.include, matches))
}
