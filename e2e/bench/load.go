package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is a table's shape and the traffic that fills it.
type load struct {
	columns string   // besides id, which runs from 1 to rows
	keys    []string // the foreign keys, as ADD CONSTRAINT takes them
	rows    int
	small   bool // made of many small statements; see startWitness

	prefill func(table string) string   // untimed SQL before each run; may be nil
	prepare func(table string) script   // played once on each connection; may be nil
	scripts func(table string) []script // one for each concurrent client
}

type loadBuilder func(context.Context, *trial) (load, error)

// A route is one column of a load table: the way to the server, and what happens to the keys.
type route struct {
	column     string
	proxied    bool
	flags      []string
	keys       keyHandling
	accelerate expectation
}

type keyHandling int

const (
	keysKept keyHandling = iota
	keysAbsent
	keysRebuilt
)

type expectation int

const (
	never expectation = iota
	always
	either
)

var (
	directRoute  = route{column: "Direct"}
	proxiedRoute = route{column: "Proxied", proxied: true, accelerate: always}
	offRoute     = route{column: "Mode off", proxied: true, flags: []string{"--mode", "off"}}
	fourRoutes   = []route{directRoute, proxiedRoute, {column: "No key", keys: keysAbsent}, {column: "Drop, load, add", keys: keysRebuilt}}
)

// A loader runs a load by one route, into a table of its own.
type loader struct {
	load    load
	route   route
	table   string
	proxy   *process
	clients []*client
	traffic []script

	witnessed bool // the server is counting this route's key checks
}

// timeLoad measures a load by each route. With a delay, every route crosses the same slow link.
func timeLoad(build loadBuilder, routes []route, delay time.Duration) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		l, err := build(ctx, t)
		if err != nil {
			return err
		}
		upstream := t.server.Addr()
		if delay > 0 {
			if upstream, err = t.startDelay(upstream, delay); err != nil {
				return err
			}
		}
		loaders := make([]*loader, len(routes))
		for i, r := range routes {
			if loaders[i], err = t.newLoader(ctx, l, r, fmt.Sprint("child_", i), upstream); err != nil {
				return fmt.Errorf("%s: %w", r.column, err)
			}
		}
		return interleave(t, loaders, func(l *loader) error {
			elapsed, err := l.run(ctx, t)
			if err != nil {
				return fmt.Errorf("%s: %w", l.route.column, err)
			}
			t.record(l.route.column, milliseconds(elapsed))
			return nil
		})
	}
}

func (t *trial) newLoader(ctx context.Context, l load, r route, table, addr string) (*loader, error) {
	ld := &loader{load: l, route: r, table: table, traffic: l.scripts(table)}
	err := t.server.exec(ctx, "DROP TABLE IF EXISTS "+table, fmt.Sprintf("CREATE TABLE %s (id int, %s)", table, l.columns))
	if err == nil && r.keys != keysAbsent {
		err = t.server.exec(ctx, ld.addKeys())
	}
	if err != nil {
		return nil, err
	}
	if r.proxied {
		if ld.proxy, err = t.startProxy(ctx, addr, r.flags...); err != nil {
			return nil, err
		}
		addr = ld.proxy.addr
	}
	for range ld.traffic {
		c, err := t.connect(ctx, addr)
		if err == nil && l.prepare != nil {
			err = c.play(l.prepare(table))
		}
		if err != nil {
			return nil, err
		}
		ld.clients = append(ld.clients, c)
	}
	if r.proxied {
		err = ld.startWitness(ctx, t)
	}
	return ld, err
}

func (l *loader) run(ctx context.Context, t *trial) (time.Duration, error) {
	if l.load.prefill != nil {
		err := t.server.exec(ctx, "SET LOCAL session_replication_role = replica; "+l.load.prefill(l.table), "VACUUM ANALYZE "+l.table)
		if err != nil {
			return 0, err
		}
	}
	if err := t.server.exec(ctx, "SELECT pg_stat_statements_reset()", "CHECKPOINT"); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := l.send(); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	err := t.server.expectRows(ctx, l.table, l.load.rows)
	if err == nil && l.witnessed {
		err = l.checkAcceleration(ctx, t)
	}
	if err != nil {
		return 0, err
	}
	return elapsed, t.server.exec(ctx, "TRUNCATE "+l.table)
}

// send is the timed part.
func (l *loader) send() error {
	if l.route.keys == keysRebuilt {
		if err := l.clients[0].play(queryScript(l.dropKeys())); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for i, c := range l.clients {
		group.Go(func() error { return c.play(l.traffic[i]) })
	}
	if err := group.Wait(); err != nil || l.route.keys != keysRebuilt {
		return err
	}
	return l.clients[0].play(queryScript(l.addKeys()))
}

func (l *loader) addKeys() string {
	return l.alterKeys(func(i int, key string) string { return fmt.Sprintf("ADD CONSTRAINT key_%d %s", i, key) })
}

func (l *loader) dropKeys() string {
	return l.alterKeys(func(i int, _ string) string { return fmt.Sprintf("DROP CONSTRAINT key_%d", i) })
}

func (l *loader) alterKeys(action func(i int, key string) string) string {
	var actions []string
	for i, key := range l.load.keys {
		actions = append(actions, action(i, key))
	}
	return "ALTER TABLE " + l.table + " " + strings.Join(actions, ", ")
}
