package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Verdict is the log line that the proxy writes for a bulk statement.
type Verdict struct {
	Kind        string  `json:"kind"`
	Table       string  `json:"table"`
	Rows        int64   `json:"rows"`
	DurationMS  float64 `json:"duration_ms"`
	Accelerated bool    `json:"accelerated"`
	Reason      string  `json:"reason"`
	Detail      string  `json:"detail"`
	Fix         string  `json:"fix"`
	SQLState    string  `json:"sqlstate"`
	PID         uint32  `json:"pid"`
	Database    string  `json:"database"`
}

// proxyLog collects a proxy's output as it is written.
type proxyLog struct {
	mu       sync.Mutex
	partial  []byte
	lines    []string
	verdicts []Verdict
	checked  int // lines that takeCrash has seen
}

func (l *proxyLog) Write(chunk []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, chunk...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(chunk), nil
		}
		l.partial = rest
		l.lines = append(l.lines, string(line))
		var entry struct {
			Msg string `json:"msg"`
			Verdict
		}
		if json.Unmarshal(line, &entry) == nil && entry.Msg == "verdict" {
			l.verdicts = append(l.verdicts, entry.Verdict)
		}
	}
}

// The proxy survives a panic in one connection, and logs it.
var crashPattern = regexp.MustCompile(`DATA RACE|\bpanic|^fatal error:`)

// takeCrash returns any race report or panic logged since the last call.
func (l *proxyLog) takeCrash() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh := l.lines[l.checked:]
	l.checked = len(l.lines)
	for i, line := range fresh {
		if crashPattern.MatchString(line) {
			return fmt.Errorf("the proxy raced or panicked:\n%s", strings.Join(fresh[i:min(i+100, len(fresh))], "\n"))
		}
	}
	return nil
}

func (l *proxyLog) tail(n int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines[max(0, len(l.lines)-n):], "\n")
}

// Log returns all that the proxy has written to stdout and stderr.
func (p *Proxy) Log() string {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return strings.Join(p.log.lines, "\n") + "\n" + string(p.log.partial)
}

// AwaitLog waits until the log holds the text.
func (p *Proxy) AwaitLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%q in the proxy's log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// VerdictsWhere returns the verdicts logged so far that keep accepts.
func (p *Proxy) VerdictsWhere(keep func(Verdict) bool) []Verdict {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	var kept []Verdict
	for _, v := range p.log.verdicts {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

// Verdicts waits until the backend with this pid has at least n verdicts, and returns them all.
func (p *Proxy) Verdicts(t testing.TB, pid uint32, n int) []Verdict {
	t.Helper()
	return p.awaitVerdicts(t, n, func(v Verdict) bool { return v.PID == pid })
}

// VerdictsIn is Verdicts for all connections to a database.
func (p *Proxy) VerdictsIn(t testing.TB, database string, n int) []Verdict {
	t.Helper()
	return p.awaitVerdicts(t, n, func(v Verdict) bool { return v.Database == database })
}

func (p *Proxy) awaitVerdicts(t testing.TB, n int, keep func(Verdict) bool) []Verdict {
	t.Helper()
	if !eventually(func() bool { return len(p.VerdictsWhere(keep)) >= n }) {
		t.Fatalf("want at least %d verdicts, got %+v", n, p.VerdictsWhere(keep))
	}
	return p.VerdictsWhere(keep)
}
