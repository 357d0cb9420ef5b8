package reach

import (
	"slices"
	"strings"

	"pgsluice/internal/catalog"
)

// traceless lists the volatile built-ins that leave nothing behind for a second run to meet.
var traceless = []string{"clock_timestamp", "timeofday", "timezone", "pg_notify"}

// Unrepeatable names a function whose effect a rollback might not undo, or returns "".
func (c Code) Unrepeatable() (name string) {
	r := newReach(c.Facts)
	c.follow(r)
	for v := range r.seen {
		f := c.Facts.Function(v.function)
		if f == nil || !f.Volatile {
			continue
		}
		unread := f.OID < catalog.FirstUserOID && !slices.Contains(traceless, f.Name) || f.Vouched || f.Compiled()
		if unread && f.Name > name { // the same one each time
			name = f.Name
		}
	}
	return name
}

// StoredObstacle judges a check, an index or the like of a table that a DELETE reaches. Postgres
// evaluates it as the table's owner, so it must not read a table either. It returns "" if there is no obstacle.
func StoredObstacle(facts *catalog.Facts, e *catalog.Expression) string {
	r := newReach(facts)
	obstacle := r.expression(e, route{repeated: true})
	if obstacle == "" && r.queries {
		return "a function that reads a table"
	}
	return obstacle
}

// roleAware lists how the names begin of the stable built-ins whose result can depend on the role.
var roleAware = []string{"current_user", "getpgusername", "current_schema", "has_", "pg_", "row_security_active", "to_reg"}

// Unportable names a function of the expression that may treat two roles differently, or leave a trace. It returns "" if there is none.
func Unportable(facts *catalog.Facts, e *catalog.Expression) string {
	for _, oid := range slices.Concat(e.Calls, e.Supports) {
		f := facts.Function(oid)
		if f == nil { // an obstacle already
			continue
		}
		aware := slices.ContainsFunc(roleAware, func(prefix string) bool { return strings.HasPrefix(f.Name, prefix) })
		if f.Volatile || aware || oid >= catalog.FirstUserOID {
			return f.Name
		}
	}
	return ""
}
