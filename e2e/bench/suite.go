package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A suite is one table of the manual.
type suite struct {
	name    string
	subject string // heading of the first column
	columns []column
	ratios  []ratio
	note    string                // heading of the column of notes, if there is one
	footer  func([]result) string // a conclusion drawn from the rows; may be nil
	rows    []row

	targeted bool // some row has a target; set by allSuites, so that a filter does not change the columns
}

type column struct{ name, unit string }

// A ratio divides the median of one column by that of another.
type ratio struct{ name, over, under string }

type row struct {
	name    string
	rounds  int
	server  serverKind
	atLeast map[string]float64 // targets, by the name of a ratio
	atMost  map[string]float64 // targets, by the name of a column
	charted bool
	measure func(context.Context, *trial) error
}

// allSuites puts the suites with targets first, and the slowest reports last.
func allSuites() []suite {
	suites := []suite{
		loadSuite(), shapeSuite(), smallSuite(), breakEvenSuite(), upsertSuite(), selectSuite(), majorSuite(),
		memorySuite(), latencySuite(), idleSuite(), attachSuite(), conditionSuite(), tenfoldSuite(),
	}
	for i, s := range suites {
		suites[i].targeted = slices.ContainsFunc(s.rows, func(r row) bool { return len(r.atLeast)+len(r.atMost) > 0 })
	}
	return suites
}

// A trial is one row being measured. What it starts ends with it.
type trial struct {
	*bench
	server   *server
	result   result
	cleanUps []func()
}

func (b *bench) runRow(ctx context.Context, s suite, r row) (result, error) {
	server, err := b.server(ctx, r.server)
	if err != nil {
		return result{}, err
	}
	t := &trial{bench: b, server: server, result: result{
		Suite: s.name, Row: r.name, Rounds: r.rounds, Scale: b.Scale, Samples: map[string][]float64{},
		Postgres: server.version, Pgsluice: b.version, Date: time.Now().UTC().Format(time.DateOnly),
	}}
	if b.Rounds > 0 {
		t.result.Rounds = b.Rounds
	}
	defer func() {
		for _, cleanUp := range slices.Backward(t.cleanUps) {
			cleanUp()
		}
	}()
	err = r.measure(ctx, t)
	return t.result, err
}

func (t *trial) atEnd(cleanUp func()) { t.cleanUps = append(t.cleanUps, cleanUp) }

func (t *trial) record(column string, value float64) {
	t.result.Samples[column] = append(t.result.Samples[column], value)
}

// flag marks the figures as not showing what the row claims to show.
func (t *trial) flag(format string, args ...any) { t.result.Problem = fmt.Sprintf(format, args...) }

// interleave runs every variant once a round, and starts each round with the next one,
// so that drift in the machine's speed falls on all alike.
func interleave[V any](t *trial, variants []V, measure func(V) error) error {
	for round := range t.result.Rounds {
		for i := range variants {
			if err := measure(variants[(round+i)%len(variants)]); err != nil {
				return err
			}
		}
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
