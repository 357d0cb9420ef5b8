package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const family = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2); CREATE TABLE c (pid int REFERENCES p);`

// rig is an engine on a real server, with the test as its adapter.
type rig struct {
	*Bracket
	t       *testing.T
	db      *testdb.DB
	session *session.Session
	budget  *keyset.Budget
	sql     statement.Statement
	// hideRows makes the adapter lose the rows that the server returns.
	hideRows bool
	// knownAhead makes it give these keys beforehand.
	knownAhead []byte
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, setup, sql string) *rig {
	r := &rig{t: t, db: testdb.New(t, setup), budget: keyset.NewBudget(64<<20, "")}
	conn, err := pgconn.Connect(t.Context(), r.db.URL())
	must(t, err)
	must(t, conn.SyncConn(t.Context()))
	server, err := conn.Hijack()
	must(t, err)
	recorder, err := telemetry.New(t.Context(), telemetry.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	client, clientEnd := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, clientEnd) }()
	r.session = session.New(session.Config{
		Client: client, Server: server.Conn, Parameters: server.ParameterStatuses, Budget: r.budget, Trace: recorder.Open(telemetry.ConnInfo{}),
	})
	go func() { _ = r.session.Relay.Run() }()
	t.Cleanup(func() {
		r.Free()
		r.session.Close()
		must(t, recorder.Close(context.Background()))
	})

	settings := r.session.Settings()
	r.sql = statement.Statement{SQL: []byte(sql), Outline: statement.NextOutline([]byte(sql), true)}
	read, decline := statement.ReadLoad([]statement.Statement{r.sql}, nil,
		statement.Dialect{Major: settings.Major, StandardStrings: true, ClientEncoding: "UTF8", ServerEncoding: "UTF8"})
	r.Bracket = New(Config{Budget: r.budget}).Attach(r.session.Link, r.db.Name, settings.Major).
		Begin(Load{Read: read, Decline: decline, First: &r.sql, Source: r, Trace: (*telemetry.Load)(nil)})
	return r
}

func admit(t *testing.T, setup, sql string) *rig {
	r := begin(t, setup, sql)
	decline, err := r.Guard(r.session.Server.State())
	if decline != nil || err != nil {
		t.Fatalf("not admitted: %+v, %v", decline, err)
	}
	return r
}

func (*rig) Accepts(*rewrite.Plan) *reason.Decline { return nil }
func (*rig) Guarding()                             {}
func (*rig) Restarted()                            {}

func (r *rig) Store() error {
	r.Driver.Queue(driver.Statement{SQL: string(r.sql.SQL) + r.plan.Returning().Suffix(&r.sql), Binary: true, OnCount: r.AddStored, OnRow: func(stored [][]byte) {
		if !r.hideRows {
			r.AddRow(7, stored)
		}
	}})
	for _, key := range r.knownAhead {
		r.Keys().AddSent(7, [][]byte{{0, 0, 0, key}})
		r.KeysComplete()
	}
	return nil
}

// commit sends a Sync, and returns its error's SQLSTATE and the rows that others then see.
func (r *rig) commit() (code string, rows int) {
	r.t.Helper()
	var result session.Result
	r.session.Server.Send(wire.Sync, link.Route{Handler: &result})
	_, err := r.session.Server.Wait()
	must(r.t, err)
	return result.Failure.Code(), r.storedRows()
}

func (r *rig) storedRows() (rows int) {
	r.t.Helper()
	must(r.t, r.db.Connect(r.t).QueryRow(r.t.Context(), "SELECT count(*) FROM c").Scan(&rows))
	return rows
}

func (r *rig) wantPhase(want phase) {
	r.t.Helper()
	if r.phase != want {
		r.t.Fatalf("the bracket is %s, want %s", r.phase, want)
	}
}

func (r *rig) wantFailure(err error, code string, at driver.Mark) {
	r.t.Helper()
	if f, ok := errors.AsType[*driver.Failure](err); !ok || f.Report.Code() != code || f.At != at {
		r.t.Fatalf("got %#v, want SQLSTATE %s at %d", err, code, at)
	}
	must(r.t, r.Abort())
	r.wantPhase(failed)
	if _, rows := r.commit(); rows != 0 {
		r.t.Errorf("%d rows were kept", rows)
	}
}
