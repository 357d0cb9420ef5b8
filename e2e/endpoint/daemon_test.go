package endpoint

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgsluice/e2e/harness"
)

const nobody = 65534

// daemonDir has a path short enough for a socket, and belongs to the daemon's user.
func daemonDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := must(os.MkdirTemp("/tmp", "pgsluice-"))(t) // Another user cannot enter t.TempDir.
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	paths := []string{dir}
	for name, content := range files {
		paths = append(paths, filepath.Join(dir, name))
		writeFile(t, filepath.Join(dir, name), []byte(content))
	}
	for _, path := range paths {
		if os.Geteuid() == 0 {
			if err := os.Chown(path, nobody, nobody); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

// startDaemon runs a program in dir for this test, and waits until addr accepts.
func startDaemon(t *testing.T, dir, addr, name string, args ...string) {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		if path, err = exec.LookPath("/usr/sbin/" + name); err != nil {
			t.Fatalf("%s is not installed: run make test-tools", name)
		}
	}
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &log, &log
	// Like the proxy, it dies with the test process where the system allows.
	if cmd.SysProcAttr = harness.Command(t).SysProcAttr; cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	if os.Geteuid() == 0 { // PgBouncer refuses to run as root.
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%s", name, &log)
		}
	})
	harness.Eventually(t, name+" to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
}
