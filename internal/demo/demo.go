// Package demo shows the proxy at work on a throw-away server.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/pgtest"
	"pgsluice/proxy"
)

const database = "postgres"

// Options adjusts a demo.
type Options struct {
	Rows     int
	Keep     bool // serve until the context ends
	Version  string
	Out      io.Writer
	Terminal bool // Out can redraw a line
	// Confirm, if not nil, is asked before system packages are installed.
	Confirm func(question string) bool
}

type demo struct {
	Options
	server *pgtest.Server
	proxy  *proxy.Proxy
	admin  *pgx.Conn // direct, for set-up, progress and checks
	data   dataset
}

// Run starts a server and a proxy, tells the story, and removes both however it ends.
func Run(ctx context.Context, o Options) (err error) {
	d := &demo{Options: o}
	major, err := pgtest.MajorFromEnv()
	if err != nil {
		return err
	}
	d.say("Starting a throw-away PostgreSQL server.")
	d.server, err = pgtest.Start(ctx, pgtest.Options{
		Major: major, Progress: o.Out, Confirm: o.Confirm,
		Settings: map[string]string{"shared_buffers": "256MB", "max_wal_size": "4GB"},
	})
	if err != nil {
		return err
	}
	defer func() {
		if stopErr := d.server.Stop(); stopErr != nil {
			err = errors.Join(err, stopErr)
		} else {
			d.say("\nStopped the server and removed %s.", d.server.SocketDir)
		}
	}()
	if err := d.startProxy(ctx); err != nil {
		return err
	}
	defer d.stopProxy()
	if d.admin, err = pgx.Connect(ctx, d.server.URL(database)); err != nil {
		return err
	}
	defer func() { _ = d.admin.Close(ctx) }()

	for _, step := range []func(context.Context) error{d.createTables, d.race, d.refuseBadKey, d.racePurge} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if o.Keep {
		d.invite()
		<-ctx.Done()
	} else {
		d.say("\nTo try your own loads and see the live page: pgsluice demo --keep")
	}
	return nil
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d *demo) startProxy(ctx context.Context) (err error) {
	anyPort := net.JoinHostPort(pgtest.Host, "0")
	config := proxy.Config{Listen: anyPort, Upstream: d.server.Addr(), Notices: true, Version: d.Version}
	if d.Keep {
		config.Admin = anyPort
	}
	if d.proxy, err = proxy.New(ctx, config); err != nil {
		return err
	}
	go d.proxy.Serve()
	d.say("PostgreSQL %d is on %s, and pgsluice is in front of it on %s.", d.server.Major, d.server.Addr(), d.proxy.Addr())
	return nil
}

func (d *demo) stopProxy() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = d.proxy.Shutdown(ctx) // cutting a load short is what Ctrl-C asks for
}

func (d *demo) createTables(ctx context.Context) error {
	d.data = newDataset(d.Rows)
	if _, err := d.admin.Exec(ctx, fmt.Sprintf(schema, d.data.customers)); err != nil {
		return err
	}
	_, err := d.admin.Exec(ctx, "VACUUM (FREEZE, ANALYZE) customers")
	return err
}

func (d *demo) race(ctx context.Context) error {
	d.say("\nLoading %s orders by COPY. Each refers to one of %s customers.", humanize.Comma(int64(d.Rows)), humanize.Comma(int64(d.data.customers)))
	direct, err := d.timeLoad(ctx, "direct", d.server.Addr())
	if err != nil {
		return err
	}
	proxied, err := d.timeLoad(ctx, "through pgsluice", d.proxy.Addr())
	if err != nil {
		return err
	}
	d.say("The same %s rows, at %.1f times the speed.", humanize.Comma(int64(d.Rows)), direct.Seconds()/proxied.Seconds())
	return nil
}

func (d *demo) timeLoad(ctx context.Context, label, addr string) (time.Duration, error) {
	for _, sql := range []string{"TRUNCATE orders", "CHECKPOINT"} {
		if _, err := d.admin.Exec(ctx, sql); err != nil {
			return 0, err
		}
	}
	config, err := pgconn.ParseConfig(d.server.URLVia(addr, database))
	if err != nil {
		return 0, err
	}
	var verdict string
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { verdict = notice.Message }
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()

	stopProgress := d.showProgress(ctx, label, conn.PID())
	start := time.Now()
	_, err = conn.CopyFrom(ctx, bytes.NewReader(d.data.orders), copyOrders)
	elapsed := time.Since(start)
	stopProgress()
	if err != nil {
		return 0, fmt.Errorf("load %s: %w", label, err)
	}
	d.say("  %-*s %6.2f s", labelWidth, label, elapsed.Seconds())
	if verdict != "" {
		d.say("    NOTICE:  %s", verdict)
	}
	return elapsed, d.expectAllOrders(ctx)
}

func (d *demo) refuseBadKey(ctx context.Context) error {
	d.say("\nLoading %s more through pgsluice. One refers to a customer who does not exist.", humanize.Comma(badLoadRows))
	conn, err := pgconn.Connect(ctx, d.server.URLVia(d.proxy.Addr(), database))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.CopyFrom(ctx, bytes.NewReader(d.data.withBadKey), copyOrders)
	var refusal *pgconn.PgError
	if err == nil {
		return errors.New("a load with a bad key was accepted, which is a bug in pgsluice")
	} else if !errors.As(err, &refusal) || refusal.Code != pgerrcode.ForeignKeyViolation {
		return fmt.Errorf("load with a bad key: %w", err)
	}
	d.say("  ERROR:  %s\n  DETAIL:  %s", refusal.Message, refusal.Detail)
	if err := d.expectAllOrders(ctx); err != nil {
		return err
	}
	d.say("None of them was kept: the table still has %s rows.", humanize.Comma(int64(d.Rows)))
	return nil
}

func (d *demo) expectAllOrders(ctx context.Context) error {
	var stored int
	if err := d.admin.QueryRow(ctx, "SELECT count(*) FROM orders").Scan(&stored); err != nil {
		return err
	}
	if stored != d.Rows {
		return fmt.Errorf("the table has %d rows and should have %d", stored, d.Rows)
	}
	return nil
}

func (d *demo) invite() {
	psql := d.server.Program("psql")
	d.say(`
Everything keeps running until you press Ctrl-C.

  Live page:         http://%s/
  Through pgsluice:  %s '%s'
  Direct:            %s '%s'

Try this on each connection, after \timing:

  INSERT INTO orders SELECT i, 1 + i %% %d, 100 FROM generate_series(1, 500000) i;`,
		d.proxy.AdminAddr(), psql, d.server.URLVia(d.proxy.Addr(), database), psql, d.server.URL(database), d.data.customers)
}
