package run

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"pgsluice/internal/libpq"
)

const (
	lingerInterval = 5 * time.Millisecond
	// settleTime is for the connections of a command that has just ended.
	settleTime = 500 * time.Millisecond
	// connectGrace is how long the user waits for processes that have no connection.
	connectGrace = 5 * time.Second
)

// runCommand also returns a channel that closes when the last descendant has ended.
// Where orphans cannot be adopted, they are known by a socket that they inherit.
func runCommand(command []string, env libpq.Environment, signals <-chan os.Signal) (Exit, <-chan struct{}, error) {
	adoptOrphans()
	ours, theirs, err := socketPair()
	if err != nil {
		return Exit{Status: StatusOwnFailure}, nil, err
	}
	c, status, err := startChild(command, env)
	if _ = syscall.Close(theirs); err != nil {
		return Exit{Status: status}, nil, err
	}
	gone := make(chan struct{})
	go func() {
		<-c.reaped
		_, _ = io.Copy(io.Discard, ours)
		close(gone)
	}()
	return c.wait(signals), gone, nil
}

// leftover is what remains of the command.
type leftover int

const (
	nothingLeft leftover = iota
	idleProcesses
	cutOff
)

// linger keeps the proxies up for loads that the command left in the background, which may not have connected yet.
func (r *runner) linger(gone <-chan struct{}, signals <-chan os.Signal, grace time.Duration) leftover {
	settled, lastBusy, waiting := time.After(settleTime), time.Now(), false
	_, closedBefore := r.report.connections()
	for {
		open, closed := r.report.connections()
		switch {
		case open > 0 || closed > closedBefore:
			lastBusy, closedBefore = time.Now(), closed
		case gone == nil:
			return nothingLeft
		case time.Since(lastBusy) > grace:
			return idleProcesses
		}
		select {
		case <-gone:
			gone = nil
		case <-settled:
			waiting = true
			fmt.Fprintln(os.Stderr, "pgsluice: the command has ended; waiting for the connections and processes that it left. Ctrl-C cuts them off.")
		case s := <-signals:
			// An earlier one is the one that ended the command. A hang-up is what nohup is meant to survive.
			if waiting && (s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGQUIT) {
				return cutOff
			}
		case <-time.After(min(lingerInterval+time.Since(lastBusy)/100, time.Second)):
		}
	}
}

func (r *runner) stopProxies() {
	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	for _, p := range r.proxies {
		_ = p.Shutdown(ctx)
	}
}
