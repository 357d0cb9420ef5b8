package demo

import (
	"fmt"
	"math/rand/v2"
)

const (
	schema = `
		CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
		CREATE TABLE orders (id int NOT NULL, customer_id int NOT NULL REFERENCES customers ON DELETE CASCADE, cents int NOT NULL);
		INSERT INTO customers SELECT i, 'Customer ' || i FROM generate_series(1, %d) i`
	copyOrders = "COPY orders FROM STDIN"

	ordersPerCustomer = 3
	badLoadRows       = 10_000
	milestones        = 100
)

type dataset struct {
	customers  int
	orders     []byte // COPY text
	withBadKey []byte
	milestones []int // customers whose first orders are evenly spread over the load
}

func newDataset(rows int) dataset {
	d := dataset{customers: rows / ordersPerCustomer}
	random := rand.New(rand.NewPCG(1, 1))
	order := func(to []byte, id, customer int) []byte {
		return fmt.Appendf(to, "%d\t%d\t%d\n", id, customer, 100+random.IntN(20_000))
	}
	seen := make([]bool, d.customers+1)
	for i := range rows {
		customer := 1 + random.IntN(d.customers)
		if !seen[customer] && i >= len(d.milestones)*(rows/milestones) {
			d.milestones = append(d.milestones, customer)
		}
		seen[customer] = true
		d.orders = order(d.orders, 1+i, customer)
	}
	for i := range badLoadRows {
		customer := 1 + random.IntN(d.customers)
		if i == badLoadRows/2 {
			customer = d.customers + 1
		}
		d.withBadKey = order(d.withBadKey, rows+1+i, customer)
	}
	return d
}
