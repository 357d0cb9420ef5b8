package telemetry

import (
	"cmp"
	"time"
)

// These types are the JSON API. docs/tracing.md describes every field, and a
// test keeps the two in step.

// Summary describes the proxy as a whole.
type Summary struct {
	Version          string    `json:"version"`
	Started          time.Time `json:"started"`
	Now              time.Time `json:"now"`
	Mode             string    `json:"mode"`
	StatementTracing bool      `json:"statement_tracing"`
	Connections      int       `json:"connections"`
	Blocked          int       `json:"blocked"`
	Monitor          string    `json:"monitor"`
	MonitorProblem   string    `json:"monitor_problem"`
	Latency

	loads int
}

// Latency adds up a number of executions.
type Latency struct {
	Calls    uint64  `json:"calls"`
	Errors   int64   `json:"errors"`
	Rows     int64   `json:"rows"`
	TotalMS  float64 `json:"total_ms"`
	ClientMS float64 `json:"client_ms"`
	ServerMS float64 `json:"server_ms"`
	ProxyMS  float64 `json:"proxy_ms"`
	P50MS    float64 `json:"p50_ms"`
	P99MS    float64 `json:"p99_ms"`
	P999MS   float64 `json:"p999_ms"`
}

// Statement is one group of statements.
type Statement struct {
	ID        string `json:"id"`
	Statement string `json:"statement"`
	Database  string `json:"database"`
	Latency
	MaxMS  float64 `json:"max_ms"`
	Shares []Share `json:"shares"`
	Waits
}

// Share is one user's and application's part of a Statement.
type Share struct {
	User        string  `json:"user"`
	Application string  `json:"application"`
	Calls       int64   `json:"calls"`
	Errors      int64   `json:"errors"`
	Rows        int64   `json:"rows"`
	TotalMS     float64 `json:"total_ms"`
}

// Waits adds up what the monitor saw of a statement or a load.
type Waits struct {
	LockWaitMS float64   `json:"lock_wait_ms"`
	Events     []Wait    `json:"waits"`
	Blockers   []Blocker `json:"blockers"`
}

// Wait is the time spent in one wait event.
type Wait struct {
	Event string  `json:"event"`
	MS    float64 `json:"ms"`
}

// Waiting is what the monitor sees a connection doing now.
type Waiting struct {
	Event     string    `json:"wait_event"`
	BlockedBy []Blocker `json:"blocked_by"`
}

// Blocker is a process that holds a lock or is ahead in its queue, or that holds up another Blocker.
type Blocker struct {
	PID           uint32  `json:"pid"`
	User          string  `json:"user"`
	Application   string  `json:"application"`
	State         string  `json:"state"`
	TransactionMS float64 `json:"transaction_ms"`
	Statement     string  `json:"statement"`
	Blocks        uint32  `json:"blocks"`
	Queued        bool    `json:"queued"`
}

// Connection is one logged-in client.
type Connection struct {
	ID uint64 `json:"id"`
	Origin
	Connected time.Time `json:"connected"`
	State     string    `json:"state"`
	StateMS   float64   `json:"state_ms"`
	Statement string    `json:"statement"`
	Waiting
}

// Point is the statements that ended in the second before Time.
type Point struct {
	Time time.Time `json:"time"`
	Latency
}

// Origin is the connection behind a load or a transaction.
type Origin struct {
	PID         uint32 `json:"pid"`
	User        string `json:"user"`
	Database    string `json:"database"`
	Application string `json:"application"`
	Client      string `json:"client"`
}

// Loads is what is known of bulk statements.
type Loads struct {
	Running  []LoadReport `json:"running"`
	Recent   []LoadReport `json:"recent"`
	Declined []Decline    `json:"declined"`
}

// LoadReport is one load, running or finished.
type LoadReport struct {
	ID uint64 `json:"id"`
	Origin
	Kind         string        `json:"kind"`
	Table        string        `json:"table"`
	Statement    string        `json:"statement"`
	Outcome      string        `json:"outcome"`
	Reason       string        `json:"-"` // declined loads are reported as a Decline
	Detail       string        `json:"detail"`
	Fix          string        `json:"-"`
	SQLState     string        `json:"sqlstate"`
	Start        time.Time     `json:"start"`
	DurationMS   float64       `json:"duration_ms"`
	Rows         int64         `json:"rows"`
	Keys         int64         `json:"distinct_keys"`
	RoundTrips   int           `json:"round_trips"`
	Phases       []PhaseReport `json:"phases"`
	Declined     string        `json:"declined"`
	Fate         string        `json:"fate"`
	Error        string        `json:"error"`
	RolledBackBy string        `json:"rolled_back_by"`
	Waits
	Waiting

	gain    Gain
	cascade Cascade
}

// PhaseReport is one step of a load.
type PhaseReport struct {
	Name       string  `json:"name"`
	Constraint string  `json:"constraint"`
	OffsetMS   float64 `json:"offset_ms"`
	DurationMS float64 `json:"duration_ms"`
	Keys       int64   `json:"distinct_keys"`
	LockWaitMS float64 `json:"lock_wait_ms"`
}

// Decline adds up the loads of one kind and table that were declined for one reason.
type Decline struct {
	Database  string    `json:"database"`
	Table     string    `json:"table"`
	Kind      string    `json:"kind"`
	Reason    string    `json:"reason"`
	Count     int64     `json:"count"`
	Rows      int64     `json:"rows"`
	TotalMS   float64   `json:"total_ms"`
	Last      time.Time `json:"last"`
	Detail    string    `json:"detail"`
	Fix       string    `json:"fix"`
	Statement string    `json:"statement"`
	User      string    `json:"user"`

	Failed        int64   `json:"failed"`
	RolledBack    int64   `json:"rolled_back"`
	Uncommitted   int64   `json:"uncommitted"`
	Unknown       int64   `json:"unknown"`
	RowsNotStored int64   `json:"rows_not_stored"`
	SQLState      string  `json:"sqlstate"`
	Error         string  `json:"error"`
	LockWaitMS    float64 `json:"lock_wait_ms"`

	gain    Gain
	cascade Cascade
}

// Transactions shows the stalls that no single statement reveals.
type Transactions struct {
	Open          int           `json:"open"`
	Idle          int           `json:"idle"`
	OldestMS      float64       `json:"oldest_ms"`
	LongestIdleMS float64       `json:"longest_idle_ms"`
	NoGapMS       float64       `json:"no_gap_ms"`
	Oldest        []Transaction `json:"oldest"`
}

// Transaction is one open transaction.
type Transaction struct {
	Origin
	State      string  `json:"state"`
	AgeMS      float64 `json:"age_ms"`
	StateMS    float64 `json:"state_ms"`
	Statement  string  `json:"statement"`
	Connection uint64  `json:"connection"`
	Waiting
}

// Summary returns the totals since the proxy started.
func (r *Recorder) Summary() Summary {
	total, monitor := r.total.read(), cmp.Or(r.monitor.Load(), &monitorStatus{state: MonitorOff})
	s := Summary{
		Version: r.config.Version, Mode: r.config.Mode, StatementTracing: !r.config.NoStatementTracing, Started: r.started, Now: time.Now(),
		Monitor: monitor.state, MonitorProblem: monitor.problem, Latency: total.latency(),
	}
	r.visit(func(c *Conn) {
		if s.Connections, s.loads = s.Connections+1, s.loads+len(c.loads); isLock(c.waiting().Event) {
			s.Blocked++
		}
	})
	return s
}

func (c *ConnInfo) origin() Origin {
	return Origin{PID: c.PID, User: c.User, Database: c.Database, Application: c.Application, Client: c.ClientAddr}
}
