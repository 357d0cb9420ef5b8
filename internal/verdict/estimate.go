package verdict

import (
	"time"

	"pgsluice/internal/telemetry"
	"pgsluice/rewrite"
	"pgsluice/rewrite/statement"
)

// What is saved, net of the proxy's own work. A test holds these to the large rows of the published benchmarks.
const (
	savedPerCheck   = 6800 * time.Nanosecond
	savedPerCheck19 = 4200 * time.Nanosecond
	// Every major runs a query for a partitioned parent, whose cost hardly depends on the number of partitions.
	savedPerPartitionedCheck = 32 * time.Microsecond
	savedPerScannedRow       = 55 * time.Nanosecond
	// maxSaved keeps sums of estimates from overflowing.
	maxSaved = 1000 * time.Hour
)

// SavedPerCheck estimates the time that sparing Postgres one check of such a row saves, on average.
func (c *Conn) SavedPerCheck(keys rewrite.RowKeys) time.Duration {
	plain := savedPerCheck
	if c.session.Settings().Major >= 19 {
		plain = savedPerCheck19
	}
	return plain + (savedPerPartitionedCheck-plain)*time.Duration(keys.Partitioned)/time.Duration(max(keys.All, 1))
}

// SavedOnDelete estimates the time that following a DELETE's keys set-wise saves.
func (c *Conn) SavedOnDelete(queries, scannedRows float64) time.Duration {
	return time.Duration(min(queries*float64(c.SavedPerCheck(rewrite.RowKeys{}))+scannedRows*float64(savedPerScannedRow), float64(maxSaved)))
}

// Describe tells the account which table a name has meant, and the keys of each row of that kind.
func (c *Conn) Describe(written statement.TableRef, table, kind string, keys rewrite.RowKeys) {
	c.session.Config.Trace.Describe(telemetry.Description{Written: written.Text, Table: table, Kind: kind, Keys: keys.All, SavedPerCheck: c.SavedPerCheck(keys)})
}
