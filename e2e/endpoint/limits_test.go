package endpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func word(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func TestMalformedLoginEndsOneConnection(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr())
	bystander := harness.Dial(t, conninfo(proxy.Addr, ""))
	challenged := startup(t, 3<<16, "by_password")
	for name, c := range map[string]struct {
		input      []byte
		code, text string
	}{
		"HTTP":              {[]byte("GET / HTTP/1.1\r\n\r\n"), "08P01", "invalid length"},
		"zero length":       {word(0), "08P01", "invalid length"},
		"negative length":   {word(0xffffffff), "08P01", "invalid length"},
		"a byte too long":   {append(word(10005), make([]byte, 10001)...), "08P01", "invalid length"},
		"protocol 2":        {startup(t, 2<<16, "by_trust"), "0A000", "protocol 2.0"},
		"protocol 4":        {startup(t, 4<<16, "by_trust"), "0A000", "protocol 4.0"},
		"no terminator":     {slices.Concat(word(15), word(3<<16), []byte("user\x00a\x00")), "08P01", "layout"},
		"huge password":     {slices.Concat(challenged, []byte("p"), word(1<<30)), "08P01", "invalid message length"},
		"short length word": {slices.Concat(challenged, []byte("p"), word(3)), "08P01", "invalid message length"},
		"query for answer":  {slices.Concat(challenged, harness.Encode(t, harness.Q("SELECT 1"))), "08P01", "expected a password"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := dialRaw(t, proxy.Addr)
			write(t, conn, c.input)
			wantFatal(t, conn, c.code, c.text)
		})
	}

	conn := dialRaw(t, proxy.Addr)
	write(t, conn, harness.Encode(t, &pgproto3.SSLRequest{}, &pgproto3.SSLRequest{}))
	must(conn.Read(make([]byte, 1)))(t)
	wantFatal(t, conn, "0A000", "1234.5679")
	bystander.MustQuery("SELECT 1")
}

func TestLoginTimeout(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr(), "--login-timeout", "3s")
	loggedIn := harness.Dial(t, conninfo(proxy.Addr, "user=by_trust"))
	silent, halfway, unanswered := dialRaw(t, proxy.Addr), dialRaw(t, proxy.Addr), dialRaw(t, proxy.Addr)
	write(t, halfway, startup(t, 3<<16, "by_scram")[:10])
	write(t, unanswered, startup(t, 3<<16, "by_scram"))
	wantFatal(t, silent, "57014", "did not finish within 3s")
	wantFatal(t, halfway, "57014", "did not finish within 3s")
	wantFatal(t, unanswered, "57014", "did not finish within 3s")
	loggedIn.MustQuery("SELECT 1")
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr(), "--max-connections", "2")
	info := conninfo(proxy.Addr, "")
	for range 3 {
		dialRaw(t, proxy.Addr) // A silent socket takes no slot.
	}
	first := harness.Dial(t, info)
	harness.Dial(t, info)
	wantLogin(t, info, "53300")
	wantText(t, psql(t, info, ""), "the limit is 2", "--max-connections")
	_, metrics := httpGet(t, proxy.Admin, "/metrics")
	wantText(t, metrics, `{reason="limit"} 2`)

	first.Close()
	harness.Eventually(t, "the slot to be free", func() bool { return loginCode(t, info) == "" })
}

func TestMalformedMessageEndsOneConnection(t *testing.T) {
	t.Parallel()
	url := testdb.Server(t).URLVia(harness.SharedProxy(t).Addr, "postgres")
	bystander := harness.Dial(t, url)
	for name, input := range map[string][]byte{
		"length over 1 GB": append([]byte("Q"), word(1<<30+5)...),
		"negative length":  append([]byte("P"), word(0xfffffff0)...),
		"length under 4":   append([]byte("B"), word(3)...),
		"unknown type":     append([]byte("?"), word(4)...),
	} {
		c := harness.Dial(t, url)
		c.SendBytes(input)
		if replies := c.Await(harness.Ready); replies[len(replies)-1].Type != harness.Closed {
			t.Errorf("%s: the connection lives on:\n%s", name, replies)
		}
	}
	bystander.MustQuery("SELECT 1")
}

func Test64MBMessages(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	db := testdb.New(t, schema+"; ALTER TABLE c ADD note text")
	c := harness.Dial(t, db.URLVia(harness.SharedProxy(t, "--min-rows", "1").Addr))
	wantList(t, c.MustQuery("SELECT length('"+strings.Repeat("x", size)+"')").Rows(), fmt.Sprint(size))

	row := []byte("1\t2\t" + strings.Repeat("x", 1<<16-5) + "\n")
	data := string(bytes.Repeat(row, size/len(row)))
	wantList(t, c.Run(harness.Copy("COPY c FROM STDIN", data)).Tags(), "COPY 1024")
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("the COPY was not accelerated: %+v", checks)
	}
	wantList(t, c.MustQuery("SELECT count(*), sum(octet_length(note)) FROM c").Rows(), fmt.Sprintf("1024|%d", size-5*1024))
}

func TestStatementOverTheInspectLimitRunsNatively(t *testing.T) {
	t.Parallel()
	load := "INSERT INTO c VALUES (0, 1)" + strings.Repeat(", (0, 2)", 999)
	result := harness.Compare(t, harness.Case{
		Setup: schema, Flags: []string{"--min-rows", "1", "--inspect-limit", "4KiB"},
		Script: harness.Steps(harness.Query(load), harness.Extended(load), harness.Query(load+", (0, 9)")), Errors: "23503",
	})
	if result.Proxied.Checks != result.Direct.Checks {
		t.Errorf("checks: %+v, directly %+v", result.Proxied.Checks, result.Direct.Checks)
	}
}
