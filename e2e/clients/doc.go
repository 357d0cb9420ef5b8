// Package clients runs real drivers, ORMs and tools directly and through the
// proxy. "make test-clients" installs them and runs the tests that need them.
package clients
