package tracing

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/telemetry"
)

// publishedSavings returns, by the benchmark's row, the milliseconds that the proxy saved on that major.
func publishedSavings(t *testing.T, major int) map[string]float64 {
	var published struct {
		Rows []struct {
			Suite, Row string
			Samples    map[string][]float64
		}
	}
	document, err := os.ReadFile("../../docs/benchmarks.json")
	if err == nil {
		err = json.Unmarshal(document, &published)
	}
	if err != nil {
		t.Fatal(err)
	}
	median := func(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
	savings := map[string]float64{}
	for _, r := range published.Rows {
		name, ours := strings.CutPrefix(r.Row, fmt.Sprint(max(major, 18), ": "))
		direct, proxied := r.Samples["Direct"], r.Samples["Proxied"]
		if major >= 19 && !ours && !strings.Contains(name, "partitions") { // 19 checks those as 18 does
			direct, proxied = r.Samples["19 direct"], r.Samples["19 proxied"]
		}
		if savings[name] = 0; len(direct) > 0 && len(proxied) > 0 {
			savings[name] = median(direct) - median(proxied)
		}
	}
	return savings
}

// filled makes a table whose ids count from 1, with a key that cycles through the rows of each parent.
func filled(name string, rows int, action string, parentRows int, parents ...string) string {
	var columns, keys string
	for i, parent := range parents {
		columns += fmt.Sprintf(", 1 + i %% %d k%d", parentRows, i)
		keys += fmt.Sprintf(", ADD FOREIGN KEY (k%d) REFERENCES %s %s", i, parent, action)
	}
	return fmt.Sprintf("CREATE TABLE %s AS SELECT i id %s FROM generate_series(1, %d) i; ALTER TABLE %[1]s ADD PRIMARY KEY (id) %[4]s;", name, columns, rows, keys)
}

// Each job is a benchmark's row at a fraction of its size. No estimate of time saved rests on this machine's speed.
func TestEstimatesAreWithinAFactorOfTwoOfTheBenchmarks(t *testing.T) {
	t.Parallel()
	const rows, cascade = 2000, "ON DELETE CASCADE"
	p := filled("p", 1001, "", 0)
	child := func(rows int, parents ...string) string { return filled("c", rows, "", 1000, parents...) }
	copies := func(rows, keys int) harness.Step {
		var data strings.Builder
		for i := range rows {
			fmt.Fprint(&data, i, strings.Repeat(fmt.Sprint("\t", 1+i%1000), keys), "\n")
		}
		return harness.Copy("COPY c FROM STDIN", data.String())
	}
	indexed := func(name string, rows int, action string, parentRows int, parent string) string {
		return filled(name, rows, action, parentRows, parent) + "CREATE INDEX ON " + name + " (k0);"
	}
	hashed, twelve := "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id);", filled("p", 1500, "", 0)
	for i := range 16 {
		hashed += fmt.Sprintf("CREATE TABLE p%d PARTITION OF p FOR VALUES WITH (MODULUS 16, REMAINDER %[1]d);", i)
	}
	for i := range 12 {
		twelve += indexed(fmt.Sprint("c", i), 1000, "", 1000, "p")
	}
	jobs := []struct {
		row      string
		fraction float64
		setup    string
		run      harness.Step
	}{
		{"COPY 1M, scattered keys", 500, p + child(0, "p"), copies(rows, 1)},
		{"COPY 1M, 10,000 distinct keys", 500, p + child(0, "p"), copies(rows, 1)},
		{"INSERT … SELECT 1M, scattered keys", 500, p + child(0, "p"), harness.Query("INSERT INTO c SELECT i, 1 FROM generate_series(1, 2000) i")},
		{"COPY 400,000 into the indexed table, scattered keys", 400, p + child(0, "p", "p"), copies(rows/2, 2)},
		{"COPY 100,000, parent in 16 hash partitions", 100, hashed + "INSERT INTO p SELECT generate_series(1, 1000);" + child(0, "p"), copies(rows/2, 1)},
		{"COPY 100,000, five keys with uuid and text", 200, p + child(0, "p", "p", "p", "p", "p"), copies(rows/4, 5)},
		{"UPDATE 200,000, key = key + 1", 100, p + child(rows, "p"), harness.Query("UPDATE c SET k0 = k0 + 1")},
		{"500 of 20,000 parents; 200,000 children without an index", 100,
			filled("p", 4000, "", 0) + filled("c", 10_000, cascade, 4000, "p"), harness.Query("DELETE FROM p WHERE id <= 100")},
		{"One tenant with 500 children; 200,000 grandchildren without an index", 100,
			filled("p", 40, "", 0) + indexed("c", 4000, cascade, 40, "p") + filled("g", 10_000, cascade, 4000, "c"), harness.Query("DELETE FROM p WHERE id = 1")},
		{"20,000 rows that 12 indexed tables could refer to", 40, twelve, harness.Query("DELETE FROM p WHERE id > 1000")},
		{"20,000 parents through three indexed levels", 25, filled("p", 1000, "", 0) + indexed("c", 2000, cascade, 1000, "p") +
			indexed("g", 3000, cascade, 2000, "c") + indexed("h", 4000, cascade, 3000, "g"), harness.Query("DELETE FROM p WHERE id <= 800")},
	}
	savings := publishedSavings(t, testdb.Server(t).Major)
	for _, job := range jobs {
		saving, published := savings[job.row]
		if !published {
			t.Errorf("the benchmarks have no row %q", job.row)
		}
		if saving == 0 { // it is not measured on this major
			continue
		}
		for _, mode := range []string{"on", "observe"} {
			t.Run(mode+" "+job.row, func(t *testing.T) {
				t.Parallel()
				r := rigWith(t, harness.ProxyOptions{Flags: []string{"--mode", mode, "--min-rows", "50"}})
				r.db.Exec(t, job.setup+"ANALYZE")
				r.dial().Run(job.run)
				account := await(r, "/api/account", func(a telemetry.Account) bool { return a.Rows() > 0 && a.SavedMS+a.CouldSaveMS > 0 })
				got, most := account.SavedMS, saving/job.fraction
				least := most
				if mode == "observe" { // a faster machine has less to save
					got, least = account.CouldSaveMS, min(most, r.loads(func(l telemetry.Loads) bool { return len(l.Declined) > 0 }).Declined[0].TotalMS)
				}
				if t.Logf("estimated %.0f ms for %.0f", got, most); got < least/2 || got > 2*most {
					t.Errorf("got %+v", account)
				}
			})
		}
	}
}
