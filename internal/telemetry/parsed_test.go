package telemetry

import (
	"fmt"
	"testing"
	"time"
)

func TestRunningTextIsShownOnlyIfItLooksSoundAndMetNoObjection(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	for sql, want := range map[string]string{
		"(SELECT a FROM t)":           "(select a from t)",
		"SELECT 'O'Brien, O'Hara'":    notParsed,
		"SELECT 'the dogs' bone'":     notParsed,
		`ALTER ROLE r PASSWORD "pw"`:  notParsed,
		"1\tAlice\talice@example.com": notParsed,
	} {
		q := c.Identify([]byte(sql), true)
		c.Busy(q, time.Now().Add(time.Hour))
		if got := r.Connections()[0].Statement; got != notParsed {
			t.Errorf("%s, just sent: %s", sql, got)
		}
		c.Busy(q, time.Now().Add(-timeToObject))
		if got := r.Connections()[0].Statement; got != want {
			t.Errorf("%s, running: %s", sql, got)
		}
		c.Ready('I', time.Now())
		if got := r.Connections()[0].Statement; got != notParsed {
			t.Errorf("%s, skipped: %s", sql, got)
		}
	}
}

func TestUnparsedStatementsShareOneGroupAndEvictNothing(t *testing.T) {
	r, _ := newRecorder(t, Config{})
	c := r.Open(ConnInfo{})
	execute(c, []byte("SELECT kept"), time.Second)
	for i := range 2 * maxGroups {
		q := c.Identify(fmt.Appendf(nil, "SELECT a b c%d", i), true)
		c.Record(Execution{Query: q, SQLState: "42601"})
		c.Record(Execution{Query: q, SQLState: "26000"}) // a Bind to it
	}
	c.Record(Execution{Query: c.Identify([]byte("SELECT kept"), true), SQLState: "42601"})
	c.Record(Execution{Query: c.Identify([]byte("TABLE absent"), true), SQLState: "42P01"})
	if len(r.groups.all()) != 3 || callsOf(r, "kept") != 2 || callsOf(r, "absent") != 1 || callsOf(r, notParsed) != 4*maxGroups {
		t.Errorf("groups: %+v", r.Statements())
	}
}
