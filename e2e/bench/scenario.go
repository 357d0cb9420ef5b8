package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// A scenario is traffic under which a proxy could cost more than it saves. Unlike a load it may
// meet errors, and each run has a new proxy and new connections, so that peaks and caches are its own.
type scenario struct {
	table      string   // holds rows rows after a run without errors
	rows, keys int      // keys is how many checks Postgres would make in a run
	reset      []string // run before each run, with triggers off
	flags      []string
	actors     []actor
	oneByOne   bool // the actors take turns

	warm      bool   // an untimed run on the same connections comes first
	ddl, undo string // run after that, and at the end
}

// An actor is one connection's part. An error ends only the transaction that it is in.
type actor struct {
	prepare      script // untimed
	transactions []script
	commit       script // if set, the last transaction stays open until the locks are counted, and this ends it
}

// holding is an actor with one transaction, whose locks are counted between work and last.
func holding(work script, last ...script) actor {
	return actor{
		transactions: []script{slices.Concat(queryScript("BEGIN"), work)},
		commit:       append(slices.Concat(last...), queryScript("COMMIT")...),
	}
}

type scenarioBuilder func(ctx context.Context, t *trial, size int) (scenario, error)

const (
	backendMetric = " backend"
	locksMetric   = " locks"
	errorsMetric  = " errors"
	peakMetric    = " peak RSS"
	idleMetric    = " RSS at the end"
)

func scenarioRow(name string, build scenarioBuilder, size int, routes ...route) row {
	return row{name: name, measure: func(ctx context.Context, t *trial) error {
		s, err := build(ctx, t, size)
		if err != nil {
			return err
		}
		var notes []string
		if s.keys > 0 {
			share, err := s.acceleratedShare(ctx, t)
			if err != nil {
				return err
			}
			notes = append(notes, share)
		}
		codes := map[string]bool{}
		err = interleave(t, routes, func(r route) error {
			return s.perform(ctx, t, r, nil, func(p *performance) error {
				for _, code := range p.errors {
					codes[strings.ToLower(r.column)+" "+code] = true
				}
				return p.record(t, r.column)
			})
		})
		t.result.Note = strings.Join(append(notes, slices.Sorted(maps.Keys(codes))...), "; ")
		return err
	}}
}

// acceleratedShare makes an untimed run that the server watches.
func (s scenario) acceleratedShare(ctx context.Context, t *trial) (share string, err error) {
	watch, err := t.server.witnessSQL(ctx, true)
	if err != nil {
		return "", err
	}
	err = s.perform(ctx, t, proxiedRoute, watch, func(p *performance) error {
		native, _, err := t.server.countChecks(ctx)
		share = percent(1 - float64(native)/float64(s.keys))
		if len(p.errors) > 0 {
			share = "unknown" // a failed load's keys are checked by nobody
		}
		return err
	})
	return share, err
}

// A performance is one run of a scenario by one route.
type performance struct {
	scenario
	server  *server
	proxy   *process
	clients []*client

	elapsed time.Duration
	locks   int // the most that one backend held
	mu      sync.Mutex
	errors  []string // SQLSTATEs; guarded by mu while the actors play
}

// perform calls inspect after the run, while the connections are still open.
func (s scenario) perform(ctx context.Context, t *trial, r route, settings []string, inspect func(*performance) error) error {
	err := t.scoped(func(t *trial) error {
		r.flags = slices.Concat(r.flags, s.flags)
		addr, proxy, err := r.open(ctx, t, 0)
		if err != nil {
			return err
		}
		p := &performance{scenario: s, server: t.server, proxy: proxy}
		if err := p.connect(ctx, t, addr, settings); err != nil {
			return err
		}
		if s.warm {
			if err := p.run(ctx); err != nil {
				return err
			}
		}
		if s.ddl != "" {
			if err := t.server.exec(ctx, s.ddl); err != nil {
				return err
			}
			t.atEnd(func() { _ = t.server.exec(ctx, s.undo) }) // if this fails, so does the next ddl
		}
		if err := p.run(ctx); err != nil {
			return err
		}
		return inspect(p)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", r.column, err)
	}
	return t.server.awaitDepartures(ctx, len(s.actors))
}

// awaitDepartures keeps the exits of many backends out of the next run's time and connection slots.
func (s *server) awaitDepartures(ctx context.Context, clients int) error {
	const sql = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
	for ; clients > 0; time.Sleep(5 * time.Millisecond) {
		if err := s.admin.QueryRow(ctx, sql).Scan(&clients); err != nil {
			return err
		}
	}
	return nil
}

func (p *performance) connect(ctx context.Context, t *trial, addr string, settings []string) error {
	for _, a := range p.actors {
		c, err := t.connect(ctx, addr)
		if err != nil {
			return err
		}
		for _, sql := range settings {
			if err := c.exec(sql); err != nil {
				return err
			}
		}
		if err := c.play(a.prepare); err != nil {
			return err
		}
		p.clients = append(p.clients, c)
	}
	return nil
}

func (p *performance) run(ctx context.Context) error {
	p.elapsed, p.errors = 0, nil
	err := p.server.exec(ctx, slices.Concat([]string{"SET session_replication_role = replica"}, p.reset,
		[]string{"RESET session_replication_role", "SELECT pg_stat_statements_reset()"})...)
	if err != nil {
		return err
	}
	if err := p.play(func(a actor) []script { return a.transactions }); err != nil {
		return err
	}
	const mostLocks = `SELECT coalesce(max(n), 0) FROM (SELECT count(*) FROM pg_locks WHERE pid <> pg_backend_pid() GROUP BY pid) held(n)`
	if err := p.server.admin.QueryRow(ctx, mostLocks).Scan(&p.locks); err != nil {
		return err
	}
	if err := p.play(func(a actor) []script { return []script{a.commit} }); err != nil || len(p.errors) > 0 {
		return err
	}
	return p.server.expectRows(ctx, p.table, p.rows)
}

// play is the timed part.
func (p *performance) play(part func(actor) []script) error {
	var group errgroup.Group
	if p.oneByOne {
		group.SetLimit(1)
	}
	start := time.Now()
	for i, c := range p.clients {
		group.Go(func() error {
			for _, transaction := range part(p.actors[i]) {
				err := c.play(transaction)
				if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
					p.mu.Lock()
					p.errors = append(p.errors, refusal.Code)
					p.mu.Unlock()
					err = c.exec("ROLLBACK")
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	p.elapsed += time.Since(start)
	return err
}

func (p *performance) record(t *trial, column string) error {
	var largest float64
	for _, c := range p.clients {
		peak, err := backendPeakKiB(c.pid)
		if err != nil {
			return err
		}
		largest = max(largest, peak)
	}
	t.record(column, milliseconds(p.elapsed))
	t.record(column+backendMetric, largest/1024)
	t.record(column+errorsMetric, float64(len(p.errors)))
	if p.actors[0].commit != nil {
		t.record(column+locksMetric, float64(p.locks))
	}
	if p.proxy == nil {
		return nil
	}
	peak, errPeak := p.proxy.memoryKiB("VmHWM")
	now, errNow := p.proxy.memoryKiB("VmRSS")
	t.record(column+peakMetric, peak/1024)
	t.record(column+idleMetric, now/1024)
	return errors.Join(errPeak, errNow)
}
