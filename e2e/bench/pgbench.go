package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A pgbenchRun is a running pgbench. It logs every transaction, so that a window
// of the run can be measured alone, without its logins and its warm-up.
type pgbenchRun struct {
	cmd      *exec.Cmd
	exited   chan error
	logDir   string
	backends []int
}

// A window is the measured part of a run.
type window struct {
	length    time.Duration
	latencies []float64 // µs; under --rate, from when each transaction was due
	serverCPU time.Duration
}

func (w window) perSecond() float64 { return float64(len(w.latencies)) / w.length.Seconds() }

// startPgbench returns once every client has sent a statement and --warm-up has passed.
func (t *trial) startPgbench(ctx context.Context, addr string, clients int, args ...string) (*pgbenchRun, error) {
	logDir, err := os.MkdirTemp(t.dir, "pgbench-")
	if err != nil {
		return nil, err
	}
	name := filepath.Base(logDir)
	args = append(args, "--no-vacuum", "--time=3600", "--random-seed=1", "--log", "--log-prefix", filepath.Join(logDir, "log"),
		fmt.Sprint("--client=", clients), fmt.Sprint("--jobs=", min(clients, t.machine.Cores)),
		t.server.URLVia(addr, database)+"&application_name="+name)
	p := &pgbenchRun{logDir: logDir, exited: make(chan error, 1)}
	p.cmd = exec.CommandContext(ctx, t.server.Program("pgbench"), args...)
	var output bytes.Buffer
	p.cmd.Stderr = &output
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	t.atEnd(func() {
		_ = p.cmd.Process.Kill()
		_ = os.RemoveAll(logDir)
	})
	go func() {
		if err := p.cmd.Wait(); err != nil {
			p.exited <- fmt.Errorf("pgbench: %w: %s", err, output.Bytes())
		}
		close(p.exited)
	}()
	for len(p.backends) < clients {
		if err := p.wait(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
		// Leave out the connection on which pgbench first reads the scale and the catalog.
		const sql = `SELECT array_agg(pid) FROM pg_stat_activity WHERE application_name = $1 AND query ~ 'abalance|INSERT'`
		if err := t.server.admin.QueryRow(ctx, sql, name).Scan(&p.backends); err != nil {
			return nil, err
		}
	}
	return p, p.wait(ctx, t.WarmUp)
}

func (p *pgbenchRun) wait(ctx context.Context, d time.Duration) error {
	select {
	case err := <-p.exited:
		return errors.Join(errors.New("pgbench ended early"), err)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (p *pgbenchRun) awaitTransactions(ctx context.Context, count int) error {
	for {
		log, err := p.readLog()
		if err != nil || strings.Count(log, "\n") >= count {
			return err
		}
		if err := p.wait(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// readLog joins the logs of pgbench's threads.
func (p *pgbenchRun) readLog() (string, error) {
	files, err := os.ReadDir(p.logDir)
	if err != nil {
		return "", err
	}
	var log strings.Builder
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(p.logDir, file.Name()))
		if err != nil {
			return "", err
		}
		log.Write(content)
	}
	return log.String(), nil
}

// finish measures for a while longer and ends the run.
func (p *pgbenchRun) finish(ctx context.Context, length time.Duration) (window, error) {
	cpuBefore, errBefore := cpuTime(p.backends)
	from := time.Now()
	errWait := p.wait(ctx, length)
	to := time.Now()
	cpuAfter, errAfter := cpuTime(p.backends)
	if err := errors.Join(errWait, errBefore, errAfter); err != nil {
		return window{}, err
	}
	// This is how pgbench tells itself that --time is up, so it ends in good order.
	if err := errors.Join(p.cmd.Process.Signal(syscall.SIGALRM), <-p.exited); err != nil {
		return window{}, err
	}
	log, err := p.readLog()
	if err != nil {
		return window{}, err
	}
	latencies, err := parseLatencies(log, from, to)
	return window{length: to.Sub(from), latencies: latencies, serverCPU: cpuAfter - cpuBefore}, err
}

// parseLatencies returns those of the transactions that ended between from and to.
func parseLatencies(log string, from, to time.Time) ([]float64, error) {
	var latencies []float64
	for line := range strings.Lines(log) {
		fields := strings.Fields(line) // client, transaction, latency, script, end in seconds, and its µs
		if len(fields) < 6 {
			return nil, fmt.Errorf("pgbench logged %q", line)
		}
		latency, errLatency := strconv.ParseFloat(fields[2], 64)
		seconds, errSeconds := strconv.ParseInt(fields[4], 10, 64)
		micros, errMicros := strconv.ParseInt(fields[5], 10, 64)
		if err := errors.Join(errLatency, errSeconds, errMicros); err != nil {
			return nil, fmt.Errorf("pgbench logged %q: %w", line, err)
		}
		if end := time.Unix(seconds, micros*1000); end.After(from) && end.Before(to) {
			latencies = append(latencies, latency)
		}
	}
	if len(latencies) == 0 {
		return nil, errors.New("pgbench finished no transaction in time: raise --duration")
	}
	return latencies, nil
}

// cpuTime sums the processor time of single-threaded processes.
func cpuTime(pids []int) (time.Duration, error) {
	var total time.Duration
	for _, pid := range pids {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid))
		if err != nil {
			return 0, err
		}
		var nanoseconds int64
		if _, err := fmt.Sscan(string(content), &nanoseconds); err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	return total, nil
}
