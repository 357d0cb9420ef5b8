package link

import (
	"testing"

	"pgsluice/internal/wire"
)

func TestACancelBelongsToOneTurn(t *testing.T) {
	p := newPeers(t)
	cancel := func() { p.Turns.Cancel(func() {}) }
	want := func(when string, taken bool) {
		t.Helper()
		if p.Turns.TakeCancel() != taken {
			t.Errorf("%s: taken is not %v", when, taken)
		}
	}
	cancel()
	p.Turns.Begin(wire.Query)
	want("before the message", false)
	cancel()
	want("while it is handled", true)

	p.request("Q", Route{})
	p.Turns.Begin(wire.Execute)
	cancel()
	want("while an earlier statement runs", false)
	p.reply("CZ")

	p.request("E", Route{})
	cancel()
	p.Turns.Begin(wire.Sync)
	want("at the running statement's Sync", true)
	p.reply("C")

	p.Turns.Begin(0)
	cancel()
	want("while the client has asked for nothing", false)
}
