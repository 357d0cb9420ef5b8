package catalog_test

import (
	"bytes"
	"testing"

	"pgsluice/internal/catalog"
	"pgsluice/internal/pgtest/testdb"
)

func TestUUIDsAreReadAsPostgresReadsThem(t *testing.T) {
	conn := testdb.New(t).Connect(t).PgConn()
	const usual = "A0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	texts := []string{"", "{", "{}", "{" + usual + "}", "urn:uuid:" + usual}
	for i := range len(usual) + 1 {
		for _, extra := range []string{"-", "{", "}", " ", "0"} {
			texts = append(texts, usual[:i]+extra+usual[i:], usual[:i]+extra+usual[min(i+1, len(usual)):])
		}
		texts = append(texts, usual[:i], usual[:i]+usual[min(i+1, len(usual)):])
	}
	for _, text := range texts {
		want := conn.ExecParams(t.Context(), "SELECT $1::uuid", [][]byte{[]byte(text)}, nil, nil, []int16{1}).Read()
		if got, ok := catalog.ParseUUID([]byte(text)); ok != (want.Err == nil) || ok && !bytes.Equal(got[:], want.Rows[0][0]) {
			t.Errorf("%q: got %x, %v; the server says %v", text, got, ok, want.Err)
		}
	}
}
