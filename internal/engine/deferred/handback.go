package deferred

import (
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/checksql"
)

const placesPerUpdate = 1 << 15

var schemaVersionSQL = catalog.Qualified(`SELECT xmin FROM @pg_namespace WHERE oid = %d::@oid`)

// handBack has Postgres queue, or run, its own checks on every row of the debt that is still there.
// It fails unless the table's name has meant the same throughout, since no lock covers a schema's name.
func (s *settlement) handBack(d *debt, placesHold bool) error {
	table := d.facts.Target
	s.handedBack = append(s.handedBack, table.String())
	if err := s.updateAll(d, d.keys.Plan().Rows(), placesHold); err != nil {
		return err
	}
	version, err := s.driver.Query(fmt.Sprintf(schemaVersionSQL, table.SchemaOID))
	if err == nil && (len(version) == 0 || string(version[0][0]) != table.SchemaVersion) {
		return s.driver.FailWith(driver.ErrRulesChanged)
	}
	return err
}

func (s *settlement) updateAll(d *debt, rows checksql.Rows, placesHold bool) error {
	if s.clients.ReplicationRole == driver.Replica {
		environment, err := catalog.ReadEnvironment(s.driver, s.clients.Major)
		if err != nil {
			return err
		}
		s.driver.Switch(&environment, "origin")
		defer s.driver.Switch(&environment, driver.Replica)
	}
	switch {
	case !placesHold:
		return s.update(rows.HandBackOwn(), nil)
	case d.search:
		return s.update(rows.HandBack(d.writers, false), nil)
	}
	err := d.places.Sort()
	for batch := make([]int64, placesPerUpdate); err == nil; {
		if batch, err = d.places.Next(batch); len(batch) == 0 {
			break
		}
		var tids []byte
		for _, place := range batch {
			tids = wire.AppendValue(tids, binary.BigEndian.AppendUint64(nil, uint64(place))[2:])
		}
		if err := s.update(rows.HandBack(d.writers, true), driver.Arguments(driver.Array(pgtype.TIDOID, len(batch), tids))); err != nil {
			return err
		}
	}
	if err != nil {
		return s.driver.FailWith(driver.StorageError(err))
	}
	return nil
}

// update fails unless the UPDATE reaches as many rows as its condition finds.
func (s *settlement) update(rows checksql.HandBack, arguments []byte) error {
	var found, updated int64
	count := driver.Statement{SQL: rows.CountSQL, Arguments: arguments, Binary: true, OnRow: func(row [][]byte) { found = int64(binary.BigEndian.Uint64(row[0])) }}
	if err := s.steps.Queue(count); err != nil {
		return err
	}
	if err := s.steps.Do(driver.Statement{SQL: rows.UpdateSQL, Arguments: arguments, OnCount: func(n int64) { updated = n }}); err != nil || found == updated {
		return err
	}
	return s.driver.FailWith(driver.ErrRulesChanged)
}
