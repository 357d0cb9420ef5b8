package loads

import (
	"testing"

	. "pgsluice/e2e/harness"
)

// The server skips the rest of a question that it refuses, and PgBouncer takes what was skipped for prepared.
func TestARefusedEstimateLeavesTheClientItsOwnError(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	const update = "UPDATE c SET pid = 2 WHERE id = 1"
	refused := func(name string, send Step) Case {
		return Case{
			Name: name, Setup: family + "GRANT SELECT, INSERT ON c TO plain", User: "plain", Flags: []string{"--min-rows", "3"}, Errors: "42501",
			Script: Steps(Query("BEGIN"), send, Query("ROLLBACK")),
		}
	}
	CompareAll(t, []Case{refused("simple", Query(update)), refused("extended", Extended(update))})
}
