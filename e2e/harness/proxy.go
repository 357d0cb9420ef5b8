package harness

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgsluice/internal/pgtest"
)

// Patience bounds every wait. It is there to end a hang, not to measure anything.
const Patience = 40 * time.Second

// ProxyOptions says how to run "pgsluice serve".
type ProxyOptions struct {
	Upstream string   // HOST:PORT or a socket directory
	Listen   string   // a free loopback port if empty
	Admin    string   // likewise
	Flags    []string // after --listen, --upstream, --admin and --log-format
	Env      []string // NAME=value
	Binary   string   // in place of the usual build
}

// Proxy is a running "pgsluice serve".
type Proxy struct {
	Addr  string // HOST:PORT for clients
	Admin string // HOST:PORT for HTTP

	cmd    *exec.Cmd
	log    *proxyLog
	exited chan struct{}
}

// StartProxy runs a proxy for this test alone. A race report or a panic in it fails the test.
func StartProxy(t testing.TB, upstream string, flags ...string) *Proxy {
	t.Helper()
	return StartProxyWith(t, ProxyOptions{Upstream: upstream, Flags: flags})
}

// StartProxyWith is StartProxy with every option.
func StartProxyWith(t testing.TB, o ProxyOptions) *Proxy {
	t.Helper()
	p := launch(t, o)
	t.Cleanup(func() {
		p.Kill()
		if err := p.log.takeCrash(); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Logf("end of the proxy's log:\n%s", p.log.tail(30))
		}
	})
	return p
}

var sharedProxies = struct {
	sync.Mutex
	byFlags map[string]*Proxy
}{byFlags: map[string]*Proxy{}}

// SharedProxy returns the package's proxy with these flags, in front of Upstream.
func SharedProxy(t testing.TB, flags ...string) *Proxy {
	t.Helper()
	return sharedProxy(t, Upstream(t), flags)
}

func sharedProxy(t testing.TB, upstream string, flags []string) *Proxy {
	t.Helper()
	sharedProxies.Lock()
	defer sharedProxies.Unlock()
	key := upstream + "\x00" + strings.Join(flags, "\x00")
	p := sharedProxies.byFlags[key]
	if p == nil || p.Exited() {
		p = launch(t, ProxyOptions{Upstream: upstream, Flags: flags})
		sharedProxies.byFlags[key] = p
	}
	t.Cleanup(func() {
		if err := p.log.takeCrash(); err != nil {
			t.Error(err)
		}
	})
	return p
}

// Main runs a package's tests, and then stops its shared proxies and poolers.
func Main(m *testing.M) {
	code := m.Run()
	for _, p := range sharedProxies.byFlags {
		p.Kill()
		if err := p.log.takeCrash(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	for _, p := range sharedPoolers.byOptions {
		p.stop()
	}
	os.Exit(code)
}

// FreeAddr returns a loopback HOST:PORT that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := pgtest.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	return net.JoinHostPort(pgtest.Host, strconv.Itoa(port))
}

// Command prepares a run of the binary that ignores the caller's own PG* and OTEL_* settings.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PG") || strings.HasPrefix(v, "OTEL_")
	})
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	dieWithTest(cmd.SysProcAttr)
	return cmd
}

func launch(t testing.TB, o ProxyOptions) *Proxy {
	t.Helper()
	for attempt := 1; ; attempt++ {
		p := &Proxy{Addr: o.Listen, Admin: cmp.Or(o.Admin, FreeAddr(t)), log: &proxyLog{}, exited: make(chan struct{})}
		if p.Addr == "" {
			p.Addr = FreeAddr(t)
		}
		args := []string{"serve", "--listen", p.Addr, "--upstream", o.Upstream, "--admin", p.Admin, "--log-format", "json"}
		p.cmd = Command(t, append(args, o.Flags...)...)
		p.cmd.Path, p.cmd.Env = cmp.Or(o.Binary, p.cmd.Path), append(p.cmd.Env, o.Env...)
		p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
		if err := p.cmd.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			_ = p.cmd.Wait()
			close(p.exited)
		}()
		if eventually(func() bool { return p.Exited() || (accepts(p.Admin) && accepts(p.Addr)) }) && !p.Exited() {
			return p
		}
		p.Kill()
		if attempt == 3 || !strings.Contains(p.Log(), "in use") {
			t.Fatalf("the proxy did not start:\n%s", p.Log())
		}
	}
}

func accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	return err == nil && conn.Close() == nil
}

func eventually(condition func() bool) bool { return within(Patience, condition) }

func within(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Eventually polls until the condition holds, and ends the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

// PID returns the proxy's process id.
func (p *Proxy) PID() int { return p.cmd.Process.Pid }

// Signal sends the proxy a signal, unless it has exited.
func (p *Proxy) Signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		t.Fatal(err)
	}
}

// Kill ends the proxy with SIGKILL and waits for it.
func (p *Proxy) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Proxy) Exited() bool { return closed(p.exited) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Wait waits for the proxy to end and returns its exit code, or -1 after a fatal signal.
func (p *Proxy) Wait(t testing.TB) int {
	t.Helper()
	Eventually(t, "the proxy to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}
