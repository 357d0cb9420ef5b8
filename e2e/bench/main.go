// Command bench measures the real binary against a direct connection and rewrites
// the figures in docs/benchmarks.md, which also describes the method. It needs Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Suites   []string      `placeholder:"NAME" help:"Suites to run, in this order. Default: all."`
	Rows     string        `placeholder:"REGEXP" help:"Run only the rows whose name matches."`
	Scale    float64       `default:"1" help:"Multiply the sizes of tables and loads."`
	Rounds   int           `help:"Rounds for every row. Default: each row's own number."`
	Duration time.Duration `default:"1s" help:"Measured time of a pgbench throughput run; a latency run takes five times as long."`
	WarmUp   time.Duration `default:"300ms" help:"Least unmeasured time at the start of a pgbench run."`
	Binary   string        `type:"existingfile" help:"The pgsluice binary. Default: build this checkout."`
	Docs     string        `type:"existingdir" help:"Directory with benchmarks.md to write results to. Default: docs at scale 1, otherwise none."`
	List     bool          `help:"List the suites and rows, and run nothing."`
	Render   bool          `help:"Rewrite the tables and the chart from saved results, and run nothing."`
}

func main() {
	log.SetFlags(0)
	var o options
	kong.Parse(&o, kong.Name("bench"), kong.Description("Benchmarks pgsluice. Run it from the root of the checkout."))
	if err := run(o); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(o options) error {
	if !(o.Scale > 0) || o.Rounds < 0 || o.Duration <= 0 || o.WarmUp < 0 {
		return errors.New("--scale and --duration must be positive, and --rounds and --warm-up not negative")
	}
	if o.Docs == "" && o.Scale == 1 {
		o.Docs = "docs"
	}
	selected, err := selectRows(o.Suites, o.Rows)
	if err != nil {
		return err
	}
	if o.List {
		for _, s := range selected {
			for _, r := range s.rows {
				fmt.Printf("%-11s %s\n", s.name, r.name)
			}
		}
		return nil
	}
	saved, err := readResults(o.Docs)
	if err != nil {
		return err
	}
	// Writing now also finds a broken page before the long run and not after it.
	if err := saved.write(o.Docs); err != nil || o.Render {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	return b.runSuites(ctx, selected, saved)
}

func selectRows(names []string, pattern string) ([]suite, error) {
	filter, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--rows: %w", err)
	}
	all := allSuites()
	var known []string
	for _, s := range all {
		known = append(known, s.name)
	}
	if len(names) == 0 {
		names = known
	}
	var selected []suite
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q: choose from %s", name, strings.Join(known, ", "))
		}
		s := all[i]
		s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return !filter.MatchString(r.name) })
		if len(s.rows) > 0 {
			selected = append(selected, s)
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("no row matches %q: --list shows the names", pattern)
	}
	return selected, nil
}

// runSuites saves after each row and goes on past a failed one, so that a long run is never lost.
// A missed target is a result; a failed check is an error.
func (b *bench) runSuites(ctx context.Context, suites []suite, saved *results) error {
	start := time.Now()
	var failures []error
	for _, s := range suites {
		fmt.Printf("\n%s\n\n%s", s.name, s.tableHeader())
		for _, r := range s.rows {
			result, err := b.runRow(ctx, s, r)
			if ctx.Err() != nil {
				return errors.New("interrupted; finished rows are saved")
			}
			if err == nil {
				fmt.Print(s.tableRow(r, result))
				saved.merge(b.machine, result)
				err = saved.write(b.Docs)
			}
			if err == nil && result.Problem != "" {
				err = errors.New(result.Problem)
			}
			if err != nil {
				log.Printf("FAILED %s: %v", r.name, err)
				failures = append(failures, fmt.Errorf("failed: %s, %s", s.name, r.name))
			}
		}
		log.Printf("(%s so far)", time.Since(start).Round(time.Second))
	}
	return errors.Join(failures...)
}
