package upsert

import "pgsluice/internal/sqlscan"

// RepartitionedTables returns the unqualified names of the parent and the
// partition in each ALTER TABLE ... ATTACH or DETACH PARTITION in sql.
func RepartitionedTables(sql []byte, standardStrings bool) []string {
	var (
		names    []string
		parent   string // the last name so far in this statement
		previous sqlscan.Token
	)
	scanner := sqlscan.New(sql, standardStrings)
	for t := scanner.Next(); t.Kind != sqlscan.EOF && t.Kind != sqlscan.Invalid; previous, t = t, scanner.Next() {
		if !t.Is(sql, "partition") || !previous.Is(sql, "attach") && !previous.Is(sql, "detach") {
			if name, ok := previous.Name(sql); ok {
				parent = name
			}
			continue
		}
		partition, _ := scanner.Next().Name(sql)
		for scanner.Next().Is(sql, ".") {
			partition, _ = scanner.Next().Name(sql)
		}
		names = append(names, parent, partition)
	}
	return names
}
