package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"pgsluice/internal/pgtest"
)

// A process is a proxy that runs until its trial ends.
type process struct {
	addr    string
	pid     int
	logPath string
}

func freeAddr() (string, error) {
	port, err := pgtest.FreePort()
	return net.JoinHostPort(pgtest.Host, strconv.Itoa(port)), err
}

// startProxy runs pgsluice with its defaults, but for flags.
func (t *trial) startProxy(ctx context.Context, upstream string, flags ...string) (*process, error) {
	return t.startBinary(ctx, t.Binary, upstream, flags...)
}

func (t *trial) startBinary(ctx context.Context, binary, upstream string, flags ...string) (*process, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	args := append([]string{"serve", "--listen", addr, "--upstream", upstream}, flags...)
	return t.startProcess(ctx, addr, binary, args...)
}

// startProcess returns once the program listens on addr.
func (t *trial) startProcess(ctx context.Context, addr, program string, args ...string) (*process, error) {
	logFile, err := os.CreateTemp(t.dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = logFile, logFile
	cmd.Env = environmentWithout("PGSLUICE_", "OTEL_")
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t.atEnd(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	p := &process{addr: addr, pid: cmd.Process.Pid, logPath: logFile.Name()}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return p, conn.Close()
		}
	}
	return nil, fmt.Errorf("%s did not start: %s", program, p.lastLogLine(""))
}

func environmentWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

func (p *process) lastLogLine(containing string) string {
	content, _ := os.ReadFile(p.logPath)
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(string(content)), "\n")) {
		if strings.Contains(line, containing) {
			return line
		}
	}
	return "nothing logged"
}

// memoryKiB reads a field of the process's status: VmRSS now, or VmHWM at its peak.
func (p *process) memoryKiB(field string) (float64, error) {
	return procKiB(fmt.Sprintf("/proc/%d/status", p.pid), field)
}

// backendPeakKiB is a backend's peak without the shared buffers and files that it has mapped, which only grow.
func backendPeakKiB(pid uint32) (float64, error) {
	status := fmt.Sprintf("/proc/%d/status", pid)
	peak, errPeak := procKiB(status, "VmHWM")
	shared, errShared := procKiB(status, "RssShmem")
	files, errFiles := procKiB(status, "RssFile")
	return peak - shared - files, errors.Join(errPeak, errShared, errFiles)
}

// familyCPU is the processor time of a process's children, running or ended.
func familyCPU(pid int) (_ time.Duration, err error) {
	for range 100 { // a child that ends meanwhile would be counted twice, or not at all
		before, errBefore := endedChildrenCPU(pid)
		list, errList := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", pid))
		var children []int
		for field := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
		running, errRunning := cpuTime(children)
		after, errAfter := endedChildrenCPU(pid)
		if err = errors.Join(errBefore, errList, errRunning, errAfter); err == nil && before == after {
			return running + after, nil
		}
	}
	return 0, errors.Join(errors.New("cannot read the server's processor time"), err)
}

func endedChildrenCPU(pid int) (time.Duration, error) {
	const tick, cutime, cstime = 10 * time.Millisecond, 13, 14 // counted from the field after the name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, errUser := strconv.Atoi(fields[cutime])
	system, errSystem := strconv.Atoi(fields[cstime])
	return time.Duration(user+system) * tick, errors.Join(errUser, errSystem)
}

func procKiB(path, field string) (float64, error) {
	value, err := procField(path, field)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
}

func procField(path, field string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("the benchmarks need Linux: %w", err)
	}
	for line := range strings.Lines(string(content)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, field)
}
