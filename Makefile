# MAJOR picks the PostgreSQL major for the tests: make test MAJOR=13 TESTFLAGS=-race
MAJOR ?= $(PGSLUICE_TEST_MAJOR)
MAJORS ?= 12 13 14 15 16 17 18 19
STACKS ?= pgbouncer odyssey timescaledb
# The tests often wait, so two cores can serve four.
TESTFLAGS ?= -parallel 4
PACKAGES ?= ./...
GOLANGCI_LINT ?= $(shell command -v golangci-lint || echo go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0)

.PHONY: build demo test test-all test-stacks test-tools lint bench

# The Go tool finds the commit by itself only where .git is a directory.
VERSION ?= $(shell git describe --tags --match 'v*' --always --dirty 2>/dev/null)

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/pgsluice ./cmd/pgsluice

demo:
	go run ./cmd/pgsluice demo

test: test-tools
	PGSLUICE_TEST_MAJOR=$(MAJOR) go test -vet=off -timeout 20m $(TESTFLAGS) $(PACKAGES)

test-all:
	@for major in $(MAJORS); do $(MAKE) --no-print-directory test MAJOR=$$major || exit 1; done

# Loads, DDL and faults behind each pooler, and on TimescaleDB; then pgvector and PostGIS: make test-stacks STACKS=odyssey
test-stacks:
	@status=0; for stack in $(STACKS); do \
		echo "== $$stack"; \
		PGSLUICE_TEST_STACK=$$stack PGSLUICE_TEST_MAJOR=$(MAJOR) go test -timeout 20m $(TESTFLAGS) ./e2e/harness ./e2e/loads ./e2e/faults || status=1; \
	done; exit $$status
	PGSLUICE_TEST_STACK=pgbouncer PGSLUICE_TEST_MAJOR=$(MAJOR) go test $(TESTFLAGS) -run PgBouncer ./e2e/endpoint
	PGSLUICE_TEST_STACK=extensions PGSLUICE_TEST_MAJOR=$(MAJOR) go test $(TESTFLAGS) -run PgvectorAndPostGIS ./e2e/loads

# The tests install PostgreSQL themselves; these are the other programs they run.
test-tools:
	@sh .ci/need pgbouncer haproxy chromium

lint:
	go vet ./...
	$(GOLANGCI_LINT) run

# make bench BENCHFLAGS='--suites loads --rounds 5'
bench:
	@sh e2e/clients/install.sh
	go run ./e2e/bench $(BENCHFLAGS)

.PHONY: test-clients test-pgx

test-clients:
	@sh e2e/clients/install.sh
	PGSLUICE_TEST_MAJOR=$(MAJOR) go test -tags clients -count=1 ./e2e/clients $(TESTFLAGS)

test-pgx:
	PGSLUICE_TEST_MAJOR=$(MAJOR) go test -tags pgxsuite -count=1 -v -timeout 30m ./e2e/pgxsuite $(TESTFLAGS)

.PHONY: dist
dist:
	sh packaging/dist.sh

# Random schemas, loads and schedules, directly and proxied, with fresh seeds: make soak DURATION=2m MAJOR=13
# PGSLUICE_TEST_STACK=pgbouncer puts a pooler behind. The report gives the share accelerated, for each shape.
DURATION ?= 20m
.PHONY: soak
soak:
	PGSLUICE_TEST_MAJOR=$(MAJOR) go test -count=1 -timeout 0 -v $(TESTFLAGS) ./e2e/generative -soak $(DURATION)
