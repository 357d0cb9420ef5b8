// Package harness runs the real pgsluice binary in front of a real PostgreSQL
// server, and compares what a client sees through it with a direct connection.
//
// Most tests fill in a Case and call Compare. A package that uses Compare or
// SharedProxy needs
//
//	func TestMain(m *testing.M) { harness.Main(m) }
package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Root returns the directory that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

// Binary builds pgsluice, with the race detector if the test has it, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("build pgsluice: %v", err)
	}
	return path
}

// build uses one path for all test packages, so that only the first of them links.
var build = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", "pgsluice")
	args := []string{"build", "-buildvcs=false"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		path = filepath.Join(root, "bin", "test-race", "pgsluice")
		args = append(args, "-race")
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), dependOnSources(root)); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", append(args, "-o", path, "./cmd/pgsluice")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// dependOnSources opens the product's directories. The tests do not import
// them, so "go test" would otherwise reuse a cached pass after they change.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && slices.Contains([]string{".git", "bin", "e2e"}, entry.Name()) {
			return filepath.SkipDir
		}
		return err
	})
}
