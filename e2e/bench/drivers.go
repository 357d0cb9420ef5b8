package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// The programs in testdata know these sizes too.
const customers, stores = 10_000, 1000

func driverSuite() suite {
	routes := []route{directRoute, proxiedRoute}
	return jobSuite("drivers", "Driver", routes, []ratio{gain}, []row{
		jobRow("JDBC executeBatch", driverJob(jdbc("batch")), routes...),
		jobRow("psycopg 2 execute_values", driverJob(python("psycopg2")), routes...),
		jobRow("GORM Create, 10,000 rows a call", driverJob(gormCreate(0)), routes...),
		jobRow("GORM CreateInBatches of 100", driverJob(gormCreate(100)), routes...),
	})
}

// A driver is a real client library that will insert this many orders.
type driver func(ctx context.Context, t *trial, orders int) (starter, error)

// orderJob has an empty table of orders with an indexed key to its customer, and these other columns.
func orderJob(ctx context.Context, t *trial, d driver, orders int, columns string, more ...string) (job, error) {
	start, err := d(ctx, t, orders)
	return job{
		filled: append(numbered("customer", customers), numbered("store", stores)...),
		fresh: append([]string{
			"CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id int NOT NULL REFERENCES customer, " + columns + ")",
			"CREATE INDEX ON orders (customer_id)",
		}, more...),
		start: start, checks: []string{holds(orders, "orders")},
	}, err
}

func driverJob(d driver) jobBuilder {
	return func(ctx context.Context, t *trial) (job, error) {
		orders := t.scaled(20_000)
		j, err := orderJob(ctx, t, d, orders, "store_id int NOT NULL REFERENCES store, note text, created timestamptz NOT NULL DEFAULT now()",
			"CREATE INDEX ON orders (store_id)")
		j.keys = 2 * orders
		return j, err
	}
}

// linesJob gives each order four lines, which have these columns beside their key to it.
func linesJob(ctx context.Context, t *trial, d driver, orders int, orderColumns, lineColumns string) (job, error) {
	j, err := orderJob(ctx, t, d, orders, orderColumns,
		"CREATE TABLE lines (id bigserial PRIMARY KEY, order_id bigint NOT NULL REFERENCES orders, "+lineColumns+")", "CREATE INDEX ON lines (order_id)")
	j.keys, j.checks = 5*orders, append(j.checks, holds(4*orders, "lines"))
	return j, err
}

func jdbcOrders(perCommit int) jobBuilder {
	return func(ctx context.Context, t *trial) (job, error) {
		return linesJob(ctx, t, jdbc(strconv.Itoa(perCommit)), perCommit*t.fewer(6000/perCommit), "note text", "quantity int")
	}
}

func etl(orm string) jobBuilder {
	program := func(ctx context.Context, t *trial, orders int) (starter, error) {
		if out, err := exec.CommandContext(ctx, "sh", "e2e/clients/install.sh", "orms").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("install Django and SQLAlchemy: %w: %s", err, out)
		}
		return t.startProgram(ctx, "bin/orms/bin/python", "e2e/bench/testdata/etl.py", orm, strconv.Itoa(orders))
	}
	return func(ctx context.Context, t *trial) (job, error) {
		orders := t.fewer(2000)
		j, err := linesJob(ctx, t, program, orders, "placed timestamptz NOT NULL, details jsonb NOT NULL",
			"store_id int NOT NULL REFERENCES store, price numeric(12, 2) NOT NULL, shipped timestamptz NOT NULL")
		j.keys += 4 * orders
		return j, err
	}
}

func jdbc(mode string) driver {
	return func(ctx context.Context, t *trial, orders int) (starter, error) {
		return t.startProgram(ctx, "java", "-cp", "/usr/share/java/postgresql.jar", "e2e/bench/testdata/Batch.java", mode, strconv.Itoa(orders))
	}
}

func python(module string) driver {
	return func(ctx context.Context, t *trial, orders int) (starter, error) {
		interpreter := cmp.Or(os.Getenv("PGSLUICE_TEST_PYTHON"), "/usr/bin/python3")
		return t.startProgram(ctx, interpreter, "e2e/bench/testdata/batch.py", module, strconv.Itoa(orders))
	}
}

// startProgram starts one of those in testdata, once for all runs. It prints its library's version. Then, for each
// line "HOST:PORT", it connects, does its job, disconnects and prints a line.
func (t *trial) startProgram(ctx context.Context, name string, args ...string) (starter, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(environmentWithout("PG"), "PGUSER="+t.server.User, "PGPASSWORD="+t.server.Password, "PGDATABASE="+jobDatabase, "PGSSLMODE=disable")
	cmd.Stderr = os.Stderr
	requests, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	const advice = "%s did not start (sh e2e/clients/install.sh installs the drivers): %w"
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf(advice, name, err)
	}
	t.atEnd(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	answers := bufio.NewReader(output)
	version, err := answers.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf(advice, name, err)
	}
	t.result.Tool = strings.TrimSpace(version)
	return func(_ *trial, addr string) (task, error) {
		return task{run: func() error {
			_, errAsk := fmt.Fprintln(requests, addr)
			_, errAnswer := answers.ReadString('\n')
			if err := errors.Join(errAsk, errAnswer); err != nil {
				return fmt.Errorf("%s ended: %w", name, err)
			}
			return nil
		}}, nil
	}, nil
}

type order struct {
	ID                  int64
	CustomerID, StoreID int
	Note                string
}

// gormCreate's batch size is 0 for GORM's default, which is one statement a call.
func gormCreate(batchSize int) driver {
	insert := func(ctx context.Context, url string, orders []order) error {
		db, err := gorm.Open(postgres.Open(url), &gorm.Config{Logger: logger.Discard})
		if err != nil {
			return err
		}
		pool, err := db.DB()
		if err != nil {
			return err
		}
		defer pool.Close()
		if db = db.WithContext(ctx); batchSize > 0 {
			return db.CreateInBatches(orders, batchSize).Error
		}
		const rowsPerCall = 10_000 // a statement holds at most 65,535 parameters
		for call := range slices.Chunk(orders, rowsPerCall) {
			if err := db.Create(call).Error; err != nil {
				return err
			}
		}
		return nil
	}
	return func(ctx context.Context, _ *trial, rows int) (starter, error) {
		return func(t *trial, addr string) (task, error) {
			orders := make([]order, rows) // anew, because Create fills in the ids
			for i := range orders {
				orders[i] = order{CustomerID: i*7919%customers + 1, StoreID: i*31%stores + 1, Note: fmt.Sprint("note on order ", i)}
			}
			return task{run: func() error { return insert(ctx, t.server.URLVia(addr, jobDatabase), orders) }}, nil
		}, nil
	}
}
