package rewrite

import (
	"strconv"
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/statement"
)

func TestALargeTableIsNotReadBack(t *testing.T) {
	plan := &Plan{Target: &catalog.Relation{}, Copy: &statement.CopyPlan{SkipsRows: true}, facts: &catalog.Facts{}}
	for size, want := range map[int]int{maxReadBack: 0, maxReadBack + 1: 1} {
		yes := []byte("t")
		if _, declines := plan.Admit([][]byte{yes, []byte(strconv.Itoa(size)), yes, yes, yes}, true); len(declines) != want {
			t.Errorf("%d bytes: %v", size, declines)
		}
	}
}
