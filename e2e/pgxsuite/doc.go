// Package pgxsuite runs pgx's own tests directly and through the proxy, and
// compares their outcomes. Run it with "make test-pgx".
package pgxsuite
