// Package seeded runs property tests that try the same cases every time.
package seeded

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed and a number of cases, unless -rapid.seed or -rapid.checks
// says otherwise. rapid is configured by flags alone, so tests that call Check cannot be parallel.
func Check(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{
		"rapid.seed": "1", "rapid.checks": strconv.Itoa(cases), "rapid.nofailfile": "true",
	} {
		option := flag.Lookup(name)
		if option.Value.String() != option.DefValue {
			continue
		}
		if err := option.Value.Set(value); err != nil {
			t.Fatalf("set -%s: %v", name, err)
		}
		defer func() { _ = option.Value.Set(option.DefValue) }()
	}
	rapid.Check(t, property)
}
