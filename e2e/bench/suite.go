package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	footer  func([]result) string // a conclusion drawn from the rows, for the terminal; may be nil
	rows    []row

	optional bool // runs only on request, and is not published
	heavy    bool // --against too runs it only on request
}

type column struct{ name, unit string }

// count is the unit of a column that shows its largest sample, not its median.
const count = ""

// A ratio divides one column by another.
type ratio struct{ name, over, under string }

type row struct {
	name    string
	rounds  int // 0 means shortRounds
	target  target
	server  serverKind
	charted bool
	load    *timedLoad // set if measure times a load, which --against can then do too
	measure func(context.Context, *trial) error
}

const briefRounds, shortRounds, longRounds = 11, 5, 3

// brief is for a row of a fraction of a second, whose rounds differ by more than its margin.
func (r row) brief() row {
	r.rounds = briefRounds
	return r
}

func (r row) long() row {
	r.rounds = longRounds
	return r
}

// onRequest makes the suite optional, with the rounds of long rows.
func (s suite) onRequest() suite {
	s.optional = true
	for i, r := range s.rows {
		s.rows[i] = r.long()
	}
	return s
}

// A target is the least that a row should reach: a ratio, or else a percentage of checks spared.
type target struct {
	of            ratio
	least, spared float64
}

func (r row) aiming(of ratio, least float64) row {
	r.target = target{of: of, least: least}
	return r
}

func allSuites() []suite {
	return []suite{
		wholeJobSuite(), deleteSuite(1), loadSuite(), realisticSuite(), driverSuite(), shapeSuite(), smallSuite(), hardSuite(1),
		upsertSuite(), selectSuite(), latencySuite(),
		deleteSuite(10), moreSuite(), breakEvenSuite(), tenfoldSuite(), memorySuite(), hardSuite(10),
		partitionSuite(1), partitionSuite(10), budgetSuite(1), budgetSuite(10), attachSuite(),
	}
}

func publishedSuites() []suite {
	return slices.DeleteFunc(allSuites(), func(s suite) bool { return s.optional })
}

// A trial is one row being measured. What it starts ends with it.
type trial struct {
	*bench
	server   *server
	result   *result
	cleanUps *[]func()
}

func (b *bench) runRow(ctx context.Context, s suite, r row) (result, error) {
	server, err := b.server(ctx, r.server)
	if err != nil {
		return result{}, err
	}
	t := trial{bench: b, server: server, result: &result{
		Suite: s.name, Row: r.name, Rounds: cmp.Or(b.Rounds, r.rounds, shortRounds), Scale: b.Scale, Samples: map[string][]float64{},
		Postgres: server.version, Pgsluice: b.version, Date: time.Now().UTC().Format(time.DateOnly),
	}}
	err = t.scoped(func(t *trial) error { return r.measure(ctx, t) })
	maps.DeleteFunc(t.result.Samples, func(name string, _ []float64) bool {
		return !slices.ContainsFunc(s.columns, func(c column) bool { return c.name == name })
	})
	return *t.result, err
}

// scoped runs a part of the trial, and then ends what that part started.
func (t *trial) scoped(part func(*trial) error) error {
	inner := *t
	inner.cleanUps = new([]func())
	defer func() {
		for _, cleanUp := range slices.Backward(*inner.cleanUps) {
			cleanUp()
		}
	}()
	return part(&inner)
}

// onMajor returns the same trial with another server.
func (t *trial) onMajor(ctx context.Context, major int) (_ *trial, err error) {
	other := *t
	other.server, err = t.bench.server(ctx, serverKind{major: major})
	return &other, err
}

func (t *trial) atEnd(cleanUp func()) { *t.cleanUps = append(*t.cleanUps, cleanUp) }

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
