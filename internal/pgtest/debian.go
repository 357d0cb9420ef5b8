package pgtest

import (
	"context"
	_ "embed"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
)

//go:embed debian.sh
var debianScript string

// Tree holds current builds from Debian unstable and experimental, which run
// from there on their own libraries: the poolers, TimescaleDB and its server,
// and the major that is not released yet. Remove it to get newer ones.
type Tree struct{ root string }

const timescaleMajor = 18

// PgBouncer returns that program's path.
func (t Tree) PgBouncer() string { return filepath.Join(t.root, "usr", "sbin", "pgbouncer") }

// Odyssey returns that program's path.
func (t Tree) Odyssey() string { return filepath.Join(t.root, "usr", "bin", "odyssey") }

// FindTree returns the tree, installing it if need be. That takes a Debian machine, but not root.
func FindTree(ctx context.Context, progress io.Writer) (Tree, error) {
	cache, err := cacheDir()
	if err != nil {
		return Tree{}, err
	}
	// A changed script makes a new tree.
	root := filepath.Join(cache, fmt.Sprintf("debian-%08x", crc32.ChecksumIEEE([]byte(debianScript))))
	return Tree{root}, install(ctx, progress, "current builds from Debian", root, "versions",
		"sh", "-c", debianScript, "debian.sh", root, fmt.Sprintf("postgresql-server-dev-%d", newestMajor),
		"pgbouncer", "odyssey", fmt.Sprintf("postgresql-%d-timescaledb", timescaleMajor), fmt.Sprintf("postgresql-%d", newestMajor))
}

func fromTree(ctx context.Context, major int, progress io.Writer) (Installation, error) {
	tree, err := FindTree(ctx, progress)
	return Installation{major, filepath.Join(tree.root, "usr", "lib", "postgresql", fmt.Sprint(major), "bin")}, err
}
