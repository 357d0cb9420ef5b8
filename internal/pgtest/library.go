package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// BuildLibrary compiles C source against the installation's headers, and returns
// a path for shared_preload_libraries. The result is cached.
func (i Installation) BuildLibrary(ctx context.Context, source string) (string, error) {
	headers, out, err := i.headers(ctx)
	if err != nil && has("micromamba") { // a system's server may come without them
		if i, err = fromConda(ctx, i.Major, os.Stderr); err == nil {
			headers, out, err = i.headers(ctx)
		}
	}
	if err != nil {
		return "", fmt.Errorf("find the headers of PostgreSQL %d (install its server development package): %w", i.Major, err)
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, fmt.Sprintf("library-%08x.so", crc32.ChecksumIEEE(append(out, source...))))
	if exists(path) {
		return path, nil
	}
	partial := path + "." + rand.Text() // Another process may be compiling it too.
	cmd := exec.CommandContext(ctx, "cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-I", headers, "-o", partial, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile a library for PostgreSQL %d with cc: %w\n%s", i.Major, err, lastLines(out))
	}
	if err := os.Chmod(partial, 0o755); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

// headers returns their directory, and a text that identifies the build.
func (i Installation) headers(ctx context.Context) (dir string, build []byte, err error) {
	if build, err = exec.CommandContext(ctx, i.Program("pg_config"), "--includedir-server", "--version").Output(); err != nil {
		return "", nil, err
	}
	dir, _, _ = strings.Cut(string(build), "\n")
	_, err = os.Stat(filepath.Join(dir, "pg_config.h"))
	return dir, build, err
}
