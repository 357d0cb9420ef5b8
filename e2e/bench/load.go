package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is a table's shape and the traffic that fills it.
type load struct {
	columns string
	keys    []foreignKey
	indexed []string // columns with an index of their own
	rows    int
	small   bool // made of many small statements; see warmUp

	prefill func(table string) string   // untimed SQL before each run; may be nil
	prepare func(table string) script   // played once on each connection; may be nil
	scripts func(table string) []script // one for each concurrent client
}

// A sender is one connection, with its part of a load.
type sender struct {
	*client
	traffic script
}

func (s sender) send() error { return s.play(s.traffic) }

type loadBuilder func(context.Context, *trial) (load, error)

// A route is one column of a load table: the way to the server, and what happens to the keys.
type route struct {
	column     string
	major      int // of a server other than the row's
	proxied    bool
	baseline   bool // the proxy is that of --against
	flags      []string
	keys       keyHandling
	floor      bool // each run is followed by one that locks the parents; see lockParents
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
	directRoute    = route{column: "Direct"}
	proxiedRoute   = route{column: "Proxied", proxied: true, accelerate: always}
	offRoute       = route{column: "Mode off", proxied: true, flags: []string{"--mode", "off"}}
	direct19Route  = route{column: "19 direct", major: 19}
	noKeyRoute     = route{column: "No key", keys: keysAbsent}
	floorRoute     = route{column: noKeyRoute.column, keys: keysAbsent, floor: true}
	proxied19Route = route{column: "19 proxied", major: 19, proxied: true, accelerate: always}
	rebuiltRoute   = route{column: "Drop, load, add", keys: keysRebuilt}

	// choosingRoute is for loads that the proxy may rightly leave alone.
	choosingRoute = route{column: proxiedRoute.column, proxied: true, accelerate: either}
)

// open returns the address that the route's clients connect to, and its proxy if it has one.
func (r route) open(ctx context.Context, t *trial, delay time.Duration) (_ string, _ *process, err error) {
	upstream := t.server.Addr()
	if delay > 0 {
		if upstream, err = t.startDelay(upstream, delay); err != nil {
			return "", nil, err
		}
	}
	if !r.proxied {
		return upstream, nil, nil
	}
	binary := t.Binary
	if r.baseline {
		binary = t.baseline
	}
	proxy, err := t.startBinary(ctx, binary, upstream, r.flags...)
	if err != nil {
		return "", nil, err
	}
	return proxy.addr, proxy, nil
}

// A loader runs a load by one route, into a table of its own.
type loader struct {
	trial   *trial
	load    load
	route   route
	table   string
	proxy   *process
	senders []sender

	witnessed bool // the server is counting this route's key checks
}

// A timedLoad is a load and the routes to compare. With a delay, all of them cross the same slow link.
type timedLoad struct {
	build  loadBuilder
	routes []route
	delay  time.Duration
}

func (tl timedLoad) row(name string) row { return row{name: name, load: &tl, measure: tl.measure} }

func (tl timedLoad) measure(ctx context.Context, t *trial) (err error) {
	loaders := make([]*loader, len(tl.routes))
	for i, r := range tl.routes {
		if loaders[i], err = tl.newLoader(ctx, t, r, fmt.Sprint("child_", i)); err != nil {
			return fmt.Errorf("%s: %w", r.column, err)
		}
	}
	return interleave(t, loaders, func(l *loader) error {
		elapsed, err := l.run(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", l.route.column, err)
		}
		t.record(l.route.column, milliseconds(elapsed))
		return nil
	})
}

func (tl timedLoad) newLoader(ctx context.Context, t *trial, r route, table string) (_ *loader, err error) {
	if r.major != 0 {
		if t, err = t.onMajor(ctx, r.major); err != nil {
			return nil, err
		}
	}
	l := &loader{trial: t, route: r, table: table}
	if l.load, err = tl.build(ctx, t); err != nil {
		return nil, err
	}
	if err := l.createTable(ctx); err != nil {
		return nil, err
	}
	var addr string
	if addr, l.proxy, err = r.open(ctx, t, tl.delay); err != nil {
		return nil, err
	}
	if err := l.connect(ctx, addr); err != nil {
		return nil, err
	}
	return l, l.warmUp(ctx)
}

func (l *loader) createTable(ctx context.Context) error {
	statements := []string{"DROP TABLE IF EXISTS " + l.table, fmt.Sprintf("CREATE TABLE %s (%s)", l.table, l.load.columns)}
	for _, column := range l.load.indexed {
		statements = append(statements, fmt.Sprintf("CREATE INDEX ON %s (%s)", l.table, column))
	}
	if l.route.keys != keysAbsent {
		statements = append(statements, l.addKeys())
	}
	return l.trial.server.exec(ctx, statements...)
}

func (l *loader) connect(ctx context.Context, addr string) error {
	for _, traffic := range l.load.scripts(l.table) {
		c, err := l.trial.connect(ctx, addr)
		if err == nil && l.load.prepare != nil {
			err = c.play(l.load.prepare(l.table))
		}
		if err != nil {
			return err
		}
		l.senders = append(l.senders, sender{c, traffic})
	}
	return nil
}

// warmUp has the server watch a proxied route. An accelerated large load is so few statements
// that its timed runs can be watched. A load of small ones gets an untimed run, by every route alike.
func (l *loader) warmUp(ctx context.Context) error {
	if err := l.setWitnessed(ctx, l.route.proxied); err != nil || !l.load.small {
		return err
	}
	if _, err := l.run(ctx); err != nil {
		return err
	}
	return l.setWitnessed(ctx, false)
}

func (l *loader) run(ctx context.Context) (time.Duration, error) {
	t := l.trial
	if l.load.prefill != nil {
		err := t.server.exec(ctx, "SET LOCAL session_replication_role = replica; "+l.load.prefill(l.table), "VACUUM ANALYZE "+l.table)
		if err != nil {
			return 0, err
		}
	}
	before := []string{"SELECT pg_stat_statements_reset()"}
	if !l.load.small {
		// Every run then pays alike for the first change to each page of the parent.
		before = append(before, "CHECKPOINT")
	}
	if err := t.server.exec(ctx, before...); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := l.send(); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	err := t.server.expectRows(ctx, l.table, l.load.rows)
	if err == nil && l.witnessed {
		err = l.checkAcceleration(ctx)
	}
	if err == nil && l.route.floor {
		var locking time.Duration
		locking, err = l.lockParents(ctx)
		t.record(floorColumn, milliseconds(elapsed+locking))
	}
	if err != nil {
		return 0, err
	}
	return elapsed, t.server.exec(ctx, "TRUNCATE "+l.table)
}

// lockParents times what no check can avoid: one lock on each parent that the loaded rows refer to.
// The parents are found beforehand, and then fetched by their addresses.
func (l *loader) lockParents(ctx context.Context) (total time.Duration, err error) {
	s := l.trial.server
	for _, key := range l.load.keys {
		err := s.exec(ctx, "CREATE TEMP TABLE wanted (addresses tid[])", "ALTER TABLE wanted ALTER addresses SET STORAGE EXTERNAL",
			fmt.Sprintf("INSERT INTO wanted SELECT array_agg(ctid ORDER BY ctid) FROM %s WHERE id IN (SELECT %s FROM %s)", key.parent, key.column, l.table))
		if err != nil {
			return 0, err
		}
		start := time.Now()
		err = s.exec(ctx, "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "+
			"SELECT count(*) FROM (SELECT FROM "+key.parent+" WHERE ctid = ANY ((TABLE wanted)::tid[]) FOR KEY SHARE) locked")
		total += time.Since(start)
		if err := errors.Join(err, s.exec(ctx, "DROP TABLE wanted")); err != nil {
			return 0, err
		}
	}
	return total, nil
}

// send is the timed part.
func (l *loader) send() error {
	if l.route.keys == keysRebuilt {
		if err := l.senders[0].exec(l.dropKeys()); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for _, s := range l.senders {
		group.Go(s.send)
	}
	if err := group.Wait(); err != nil || l.route.keys != keysRebuilt {
		return err
	}
	return l.senders[0].exec(l.addKeys())
}

func (l *loader) addKeys() string {
	return l.alterKeys(func(i int, key foreignKey) string {
		return fmt.Sprintf("ADD CONSTRAINT key_%d FOREIGN KEY (%s) REFERENCES %s", i, key.column, key.parent)
	})
}

func (l *loader) dropKeys() string {
	return l.alterKeys(func(i int, _ foreignKey) string { return fmt.Sprintf("DROP CONSTRAINT key_%d", i) })
}

func (l *loader) alterKeys(action func(i int, key foreignKey) string) string {
	var actions []string
	for i, key := range l.load.keys {
		actions = append(actions, action(i, key))
	}
	return "ALTER TABLE " + l.table + " " + strings.Join(actions, ", ")
}
