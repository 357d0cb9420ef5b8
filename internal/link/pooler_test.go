package link

import (
	"errors"
	"testing"
	"time"

	"pgsluice/internal/wire"
)

func TestAPoolersAnswersOutOfTurn(t *testing.T) {
	p := newPeers(t)
	var closes, parse transcript
	p.request("C", Route{Handler: &closes})
	p.request("P", Route{Handler: &parse})
	p.request("C", Route{Handler: &closes})
	p.request("S", Route{})
	p.reply("331Z")
	if closes.replies != "33" || parse.replies != "1" {
		t.Errorf("the Closes got %q, and the Parse %q", closes.replies, parse.replies)
	}
	p.wantClient("Z")
	p.wantState(State{Status: 'I'})
}

func TestAPoolersAnswerToASkippedRequest(t *testing.T) {
	p := newPeers(t)
	p.request("ECS", Route{})
	p.reply("E3Z")
	p.wantClient("EZ")
	p.wantState(State{Status: 'I'})
}

type stopwatch struct {
	transcript
	took time.Duration
}

func (s *stopwatch) Completed([]byte)     {}
func (s *stopwatch) Took(d time.Duration) { s.took = d }

func TestAnswersHeldUntilTheStatementHasRun(t *testing.T) {
	const running = 20 * time.Millisecond
	p := newPeers(t)
	var meter stopwatch
	p.request("PB", Route{Traced: true})
	p.request("E", Route{Traced: true, Watcher: &meter})
	time.Sleep(running)
	p.reply("12C")
	if meter.took < running {
		t.Errorf("a statement that ran for %v took %v", running, meter.took)
	}
}

func TestNothingCommitsWhileACheckIsOwed(t *testing.T) {
	for _, kind := range []byte{wire.Sync, wire.Query, wire.FunctionCall} {
		p := newPeers(t)
		p.Server.SetVeto(func(byte) bool { return true })
		p.Server.Send(kind, Route{})
		if _, err := p.Server.Wait(); !errors.Is(err, ErrCheckOwed) {
			t.Errorf("%c: got %v", kind, err)
		}
	}
	p := newPeers(t)
	p.Server.SetVeto(func(byte) bool { return true })
	if err := p.Server.Forward(wire.Header{Type: wire.Execute}, Route{}); !errors.Is(err, ErrCheckOwed) {
		t.Errorf("the client's Execute: got %v", err)
	}

	p = newPeers(t)
	p.Server.SetVeto(func(kind byte) bool { return kind != wire.Sync })
	p.request("S", Route{})
	p.reply("Z")
	p.wantClient("Z")
}

func TestAForfeitedTransactionMustHaveFailed(t *testing.T) {
	for status, wantClient := range map[string]string{"I": "Z", "E": "Z", "T": ""} {
		p := newPeers(t)
		p.Relay.ExpectFailedTransaction()
		p.request("S", Route{})
		p.replyWith(wire.ReadyForQuery, []byte(status))
		p.wantClient(wantClient)
	}
}

func TestAReplyOfAnImpossibleLengthEndsTheLink(t *testing.T) {
	for kind, size := range map[byte]int{wire.CloseComplete: 1, wire.CommandComplete: 500 << 20, 0: 500 << 20} {
		p := newPeers(t)
		p.request("E", Route{Handler: &transcript{}})
		_, _ = p.serverEnd.Write(wire.AppendHeader(nil, kind, size))
		if err := <-p.relayError; !errors.Is(err, wire.ErrLength) {
			t.Errorf("%q: got %v", kind, err)
		}
		p.wantClient("E")
	}
}
