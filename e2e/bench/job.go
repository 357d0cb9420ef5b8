package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	templateDatabase = "job_template"
	jobDatabase      = "job"

	cpuMetric    = " CPU"
	sparedColumn = "Spared"
)

// A job is a piece of work as a user meets it: each run has a new proxy, new connections and a new copy of the database.
type job struct {
	filled []string // builds the tables that are then vacuumed and analyzed
	fresh  []string // builds those that have no statistics
	finish func(template *server) error

	start  starter
	delay  time.Duration // of the link to the server
	keys   int           // how many one-row key checks and actions Postgres makes on its own
	checks []string      // SQL conditions that hold after a run
}

// A starter does what a job's client does before the clock starts.
type starter func(t *trial, addr string) (task, error)

type task struct {
	run     func() error
	backend uint32 // set if the connection outlasts the run
}

type jobBuilder func(context.Context, *trial) (job, error)

// playing is a client that logs in and plays prepare, and is then timed for work.
func playing(ctx context.Context, prepare, work script) starter {
	return func(t *trial, addr string) (task, error) {
		c, err := t.connect(ctx, addr)
		if err != nil {
			return task{}, err
		}
		return task{func() error { return c.play(work) }, c.pid}, c.play(prepare)
	}
}

// holds is the condition that the tables have this many rows between them.
func holds(rows int, tables ...string) string {
	return fmt.Sprintf("%d = (SELECT count(*) FROM %s)", rows, strings.Join(tables, ") + (SELECT count(*) FROM "))
}

func jobRow(name string, build jobBuilder, routes ...route) row {
	return row{name: name, measure: func(ctx context.Context, t *trial) error {
		j, err := build(ctx, t)
		if err == nil {
			err = j.createTemplate(ctx, t)
		}
		if err == nil && j.keys > 0 {
			err = t.scoped(func(t *trial) error { return j.witness(ctx, t) })
		}
		if err != nil {
			return err
		}
		return interleave(t, routes, func(r route) error {
			return t.scoped(func(t *trial) error {
				if err := t.enterDatabase(ctx, jobDatabase, templateDatabase); err != nil {
					return err
				}
				samples, err := j.run(ctx, t, r)
				if err != nil {
					return fmt.Errorf("%s: %w", r.column, err)
				}
				for metric, value := range samples {
					t.record(r.column+metric, value)
				}
				return nil
			})
		})
	}}
}

// onMajors gives the rows on 18, and then on 19.
func onMajors(rowsOn func(major int) []row) (rows []row) {
	for _, major := range []int{18, 19} {
		for _, r := range rowsOn(major) {
			r.name = fmt.Sprintf("%d: %s", major, r.name)
			rows = append(rows, r.on(serverKind{major: major}))
		}
	}
	return rows
}

// enterDatabase moves the trial to a new copy of a template. The copy outlasts the trial, until its name is needed again.
func (t *trial) enterDatabase(ctx context.Context, name, template string) error {
	err := t.server.exec(ctx, "DROP DATABASE IF EXISTS "+name+" (FORCE)", "CREATE DATABASE "+name+" STRATEGY file_copy TEMPLATE "+template)
	if err != nil {
		return err
	}
	inner, err := openServer(ctx, t.server.Server, name)
	if err != nil {
		return err
	}
	t.atEnd(func() { _ = inner.admin.Close(ctx) })
	t.server = inner
	return nil
}

func (j job) createTemplate(ctx context.Context, t *trial) error {
	return t.scoped(func(t *trial) error {
		if err := t.enterDatabase(ctx, templateDatabase, "template0"); err != nil {
			return err
		}
		// The rows are right by construction, and checking their keys would take longer than the runs.
		begin := []string{"CREATE EXTENSION pg_stat_statements", "CREATE EXTENSION pg_prewarm", "SET session_replication_role = replica"}
		err := t.server.exec(ctx, slices.Concat(begin, j.filled, []string{"VACUUM (FREEZE, ANALYZE)"}, j.fresh)...)
		if err != nil || j.finish == nil {
			return err
		}
		return j.finish(t.server)
	})
}

// witness makes an untimed run in which the server counts the checks that are left to it.
func (j job) witness(ctx context.Context, t *trial) error {
	if err := t.enterDatabase(ctx, jobDatabase, templateDatabase); err != nil {
		return err
	}
	if err := t.server.witnessNewConnections(ctx); err != nil {
		return err
	}
	if _, err := j.run(ctx, t, proxiedRoute); err != nil {
		return fmt.Errorf("witnessed run: %w", err)
	}
	share, err := t.server.sparedShare(ctx, j.keys)
	t.record(sparedColumn, 100*share)
	return err
}

// run returns its samples by metric. The time's is empty.
func (j job) run(ctx context.Context, t *trial, r route) (map[string]float64, error) {
	// It is the proxy that is cold, not the server.
	if err := t.server.exec(ctx, "SELECT count(pg_prewarm(oid)) FROM pg_class WHERE relkind IN ('r', 'i', 't')"); err != nil {
		return nil, err
	}
	addr, proxy, err := r.open(ctx, t, j.delay)
	if err != nil {
		return nil, err
	}
	work, err := j.start(t, addr)
	if err != nil {
		return nil, err
	}
	cpuBefore, errBefore := familyCPU(t.server.PID())
	start := time.Now()
	err = work.run()
	elapsed := time.Since(start)
	cpuAfter, errAfter := familyCPU(t.server.PID())
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return nil, err
	}
	backend, errBackend := 0.0, error(nil)
	if work.backend != 0 {
		backend, errBackend = backendPeakKiB(work.backend)
	}
	samples := map[string]float64{"": milliseconds(elapsed), cpuMetric: milliseconds(cpuAfter - cpuBefore), backendMetric: backend / 1024}
	if proxy != nil {
		peak, err := proxy.memoryKiB("VmHWM")
		if err != nil {
			return nil, err
		}
		samples[peakMetric] = peak / 1024
	}
	return samples, errors.Join(errBackend, j.check(ctx, t.server))
}

func (j job) check(ctx context.Context, s *server) error {
	for _, condition := range j.checks {
		var ok bool
		if err := s.admin.QueryRow(ctx, "SELECT "+condition).Scan(&ok); err != nil {
			return err
		}
		if !ok {
			return fmt.Errorf("after the run it is not true that %.200s", condition)
		}
	}
	return nil
}
