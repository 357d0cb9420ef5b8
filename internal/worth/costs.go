package worth

import "time"

// The costs were measured together on one machine, and only their ratios decide anything.
const (
	nativeCheck   = 7300 * time.Nanosecond
	nativeCheck19 = 4000 * time.Nanosecond // which probes the index without a query
	// ownCheck is a key's share of collecting, sorting and looking up.
	ownCheck = 1500 * time.Nanosecond
	// partitionedCheck is what a partitioned parent adds to the gain on any major, at the least.
	partitionedCheck = 12 * time.Microsecond
	// mergedRow is what a pipeline's row saves by going in a COPY.
	mergedRow = 4 * time.Microsecond

	bracket      = 2500 * time.Microsecond
	bracketTrips = 3
	// standingBatch is what a batch costs once the bracket stands. It takes one round trip more.
	standingBatch = 450 * time.Microsecond

	// firstBracket is what a backend spends once, on filling its caches for our queries.
	firstBracket = 8 * time.Millisecond
	coldFacts    = 7 * time.Millisecond
	coldTrips    = 3

	partitionRead      = 300 * time.Microsecond
	partitionConfirmed = 75 * time.Microsecond
	pageScanned        = 15 * time.Microsecond

	question       = 600 * time.Microsecond
	reportQuestion = 1500 * time.Microsecond
	// explainedByte is for parsing a statement once more.
	explainedByte = 30 * time.Nanosecond
	// twinByte is for a prepared statement, which the server must parse again with our RETURNING.
	twinByte = 70 * time.Nanosecond
)

func checkOn(major int) time.Duration {
	if major >= 19 {
		return nativeCheck19
	}
	return nativeCheck
}

// Saved estimates the time that sparing Postgres this many checks saves.
func Saved(major int, checks int64) time.Duration {
	return time.Duration(checks) * (checkOn(major) - ownCheck)
}
