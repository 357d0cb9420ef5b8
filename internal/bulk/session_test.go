package bulk

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/internal/keyset"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/internal/wire"
)

const family = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); CREATE TABLE c (pid int REFERENCES p)`

// relay is a session in this process, in front of a real server.
type relay struct {
	t       *testing.T
	client  net.Conn
	replies *wire.Reader
}

// startRelay lets adjust change what the session is told of the server's start-up.
func startRelay(t *testing.T, config Config, adjust func(parameters map[string]string)) *relay {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := pgconn.Connect(t.Context(), testdb.New(t, family).URL())
	must(err)
	must(conn.SyncConn(t.Context()))
	server, err := conn.Hijack()
	must(err)
	adjust(server.ParameterStatuses)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	accepted, err := listener.Accept()
	must(err)

	recorder, err := telemetry.New(t.Context(), telemetry.Config{Logger: slog.New(slog.DiscardHandler), Targets: verdict.Targets})
	must(err)
	config.Budget = keyset.NewBudget(64<<20, "")
	s := session.New(session.Config{
		Client: accepted, Server: server.Conn, PID: server.PID, Parameters: server.ParameterStatuses,
		InspectLimit: 1 << 20, Budget: config.Budget, Trace: recorder.Open(telemetry.ConnInfo{}),
	})
	ended := make(chan error)
	go func() { ended <- s.Run(NewAccelerator(config).Attach(s)) }()
	t.Cleanup(func() {
		client.Close()
		must(<-ended)
		must(recorder.Close(context.Background()))
	})
	return &relay{t: t, client: client, replies: wire.NewReader(client, nil)}
}

// exchange sends a request, and copies the replies up to ReadyForQuery to w.
func (r *relay) exchange(request []byte, w io.Writer) {
	_, err := r.client.Write(request)
	for h := (wire.Header{}); err == nil && h.Type != wire.ReadyForQuery; {
		if h, err = r.replies.Header(0); err == nil {
			err = r.replies.Stream(h.Size, w)
		}
		if h.Type == wire.ErrorResponse {
			r.t.Fatalf("%q failed", request)
		}
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

func encode(messages ...pgproto3.FrontendMessage) (request []byte) {
	for _, message := range messages {
		request, _ = message.Encode(request)
	}
	return request
}

func TestRelayingAllocatesNothing(t *testing.T) {
	r := startRelay(t, Config{MinRows: 500}, func(map[string]string) {})
	extended := func(sql string) []byte {
		return encode(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{Parameters: [][]byte{[]byte("1")}},
			&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{})
	}
	for name, request := range map[string][]byte{
		"a Query":        encode(&pgproto3.Query{String: "SELECT generate_series(1, 5000)"}),
		"a small INSERT": encode(&pgproto3.Query{String: "INSERT INTO c VALUES (1), (1)"}),
		"a small UPDATE": encode(&pgproto3.Query{String: "UPDATE c SET pid = 1 WHERE pid = 2"}),
		"a bound SELECT": extended("SELECT $1::int"),
		"a bound INSERT": extended("INSERT INTO c VALUES ($1)"),
		"a DELETE":       encode(&pgproto3.Query{String: "DELETE FROM c WHERE pid = 2"}),
		"a bound DELETE": extended("DELETE FROM c WHERE pid = $1"),
		"a script":       encode(&pgproto3.Query{String: "BEGIN; DELETE FROM c WHERE pid = 2; INSERT INTO c VALUES (1); COMMIT"}),
		"a WITH":         encode(&pgproto3.Query{String: "WITH x AS (SELECT 1) TABLE x"}),
		"COPY out":       encode(&pgproto3.Query{String: "COPY p TO STDOUT"}),
	} {
		for range 4 { // until it is known to be small
			r.exchange(request, io.Discard)
		}
		if n := testing.AllocsPerRun(100, func() { r.exchange(request, io.Discard) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestAnUnknownMajorIsOnlyRelayed(t *testing.T) {
	r := startRelay(t, Config{MinRows: 1, Notices: true}, func(parameters map[string]string) { parameters["server_version"] = "20beta1" })
	var replies bytes.Buffer
	r.exchange(encode(&pgproto3.Query{String: "INSERT INTO c VALUES (1) RETURNING 'ran as ' || current_query()"}), &replies)
	// Any rewriting would have put our columns at the end of the text.
	for _, want := range []string{"server_version", "|| current_query()C", "INSERT 0 1"} {
		if !strings.Contains(replies.String(), want) {
			t.Errorf("no %q in %q", want, replies.String())
		}
	}
}
