package reason

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/reason-codes.md")

func TestTheManualListsEveryReason(t *testing.T) {
	const path, firstTable = "../../docs/reason-codes.md", "## Loads\n"
	all := slices.Clone(All())
	slices.SortStableFunc(all, func(a, b *Reason) int { return strings.Compare(a.Code, b.Code) })
	const heading = "\n| Code | Meaning | Fix |\n|---|---|---|\n"
	loads, upserts := firstTable+heading, "\n## Upserts\n"+heading
	for i, r := range all {
		row := fmt.Sprintf("| `%s` | %s | %s |\n", r.Code, r.Explanation, r.Fix)
		if i > 0 && all[i-1].Code == r.Code {
			row = fmt.Sprintf("| | %s | %s |\n", r.Explanation, r.Fix)
		}
		if strings.HasPrefix(r.Code, "upsert_") {
			upserts += row
		} else {
			loads += row
		}
	}

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), firstTable)
	want := introduction + loads + upserts
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is out of date; run: go test ./rewrite/reason -update", path)
	}
}
