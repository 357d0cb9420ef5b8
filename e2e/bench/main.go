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
	Suites   []string      `placeholder:"NAME" help:"Suites to run, in this order. Default: the published ones."`
	Against  string        `placeholder:"COMMIT" help:"Time each load through this commit's proxy and the checkout's, and fail if one takes over 5% longer. Saves nothing."`
	Rows     string        `placeholder:"REGEXP" help:"Run only the rows whose name matches."`
	Scale    float64       `default:"1" help:"Multiply the sizes of tables and loads."`
	Rounds   int           `help:"Rounds for every row. Default: 5, or 11 for a brief one and 3 for a long one. Under 3, nothing is saved."`
	Duration time.Duration `default:"1s" help:"Measured time of a pgbench throughput run; a latency run takes twice as long."`
	WarmUp   time.Duration `default:"300ms" help:"Least unmeasured time at the start of a pgbench run."`
	Binary   string        `type:"existingfile" help:"The pgsluice binary. Default: build this checkout."`
	Docs     string        `type:"existingdir" help:"Directory with benchmarks.md to write results to. Default: docs at scale 1, otherwise none."`
	Fresh    bool          `help:"Drop all saved results first, as a run of every published row does."`
	Missing  bool          `help:"Skip the rows that have a saved result without a problem."`
	List     bool          `help:"List the suites and rows, and run nothing."`
	Render   bool          `help:"Rewrite the tables and the chart from saved results, and run nothing."`
}

func main() {
	log.SetFlags(0)
	var o options
	parser := kong.Must(&o, kong.Name("bench"), kong.Description("Benchmarks pgsluice. Run it from the root of the checkout."))
	_, err := parser.Parse(doubleDashes(os.Args[1:]))
	parser.FatalIfErrorf(err)
	if err := run(o); err != nil {
		log.Fatal("bench: ", err)
	}
}

// doubleDashes lets flags be spelt as the go command's are, such as -against.
func doubleDashes(args []string) []string {
	long := regexp.MustCompile(`^-[a-z]{2}`)
	for i, arg := range args {
		if long.MatchString(arg) {
			args[i] = "-" + arg
		}
	}
	return args
}

func run(o options) error {
	if !(o.Scale > 0) || o.Rounds < 0 || o.Duration <= 0 || o.WarmUp < 0 {
		return errors.New("--scale and --duration must be positive, and --rounds and --warm-up not negative")
	}
	if o.Docs == "" && o.Scale == 1 {
		o.Docs = "docs"
	}
	if o.Against != "" || (o.Rounds > 0 && o.Rounds < publishedRounds) {
		o.Docs = ""
	}
	saved, err := readResults(o.Docs)
	if err != nil {
		return err
	}
	if everything := len(o.Suites) == 0 && o.Rows == "" && !o.Missing && !o.Render; o.Fresh || everything {
		saved.Rows = nil
	}
	selected, err := selectRows(o, saved)
	if err != nil {
		return err
	}
	if o.List {
		for _, s := range selected {
			for _, r := range s.rows {
				fmt.Printf("%-16s %s\n", s.name, r.name)
			}
		}
		return nil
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
	if !saved.from(b.version) {
		if o.Missing {
			return errors.New("--missing: the saved results are of another commit")
		}
		log.Print("Saving nothing, because the saved results are of another commit. --fresh drops them.")
		b.Docs = ""
	}
	return b.runSuites(ctx, selected, saved)
}

func selectRows(o options, saved *results) ([]suite, error) {
	filter, err := regexp.Compile(o.Rows)
	if err != nil {
		return nil, fmt.Errorf("--rows: %w", err)
	}
	all := allSuites()
	var known, usual []string
	for _, s := range all {
		known = append(known, s.name)
		if !s.optional || (o.Against != "" && !s.heavy) || (o.List && o.Against == "") {
			usual = append(usual, s.name)
		}
	}
	if len(o.Suites) == 0 {
		o.Suites = usual
	}
	var selected []suite
	for _, name := range o.Suites {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q: choose from %s", name, strings.Join(known, ", "))
		}
		s := all[i]
		if o.Against != "" {
			s = sideBySide(s)
		}
		s.rows = slices.DeleteFunc(s.rows, func(r row) bool {
			earlier := saved.index(s.name, r.name)
			return !filter.MatchString(r.name) || (o.Missing && earlier >= 0 && saved.Rows[earlier].Problem == "")
		})
		if len(s.rows) > 0 {
			selected = append(selected, s)
		}
	}
	if len(selected) == 0 {
		return nil, errors.New("these flags leave no row to run: --list shows the names")
	}
	return selected, nil
}

// runSuites saves after each row and goes on past a failed one, so that a long run is never lost.
// A slow row is a result; a failed check is an error.
func (b *bench) runSuites(ctx context.Context, suites []suite, saved *results) error {
	start := time.Now()
	var failures []error
	for _, s := range suites {
		fmt.Printf("\n== %s\n", s.name)
		var measured []result
		for _, r := range s.rows {
			rowStart := time.Now()
			fmt.Println(r.name)
			result, err := b.runRow(ctx, s, r)
			if ctx.Err() != nil {
				return errors.New("interrupted; finished rows are saved")
			}
			if err == nil {
				fmt.Printf("    %s (%.1f s)\n", s.summary(r, result), time.Since(rowStart).Seconds())
				measured = append(measured, result)
			}
			if err == nil && !s.optional {
				saved.merge(b.machine, result)
				err = saved.write(b.Docs)
			}
			if err == nil && result.Problem != "" {
				err = errors.New(result.Problem)
			}
			if err != nil {
				fmt.Printf("    FAILED: %v\n", err)
				failures = append(failures, fmt.Errorf("%s, %s: %w", s.name, r.name, err))
			}
		}
		if s.footer != nil {
			fmt.Println(s.footer(measured))
		}
		fmt.Printf("(%s so far)\n", time.Since(start).Round(time.Second))
	}
	return errors.Join(failures...)
}
