package upsert

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/partcache"
	"pgsluice/rewrite/upsert"
)

// names are those of the router's statements on one connection.
type names struct {
	prefix                       string
	count                        int
	savepoint, release, rollback string
}

func newNames(prefix string) names {
	return names{prefix: prefix, savepoint: prefix + "savepoint", release: prefix + "release", rollback: prefix + "rollback"}
}

func (n *names) next() string {
	n.count++
	return n.prefix + strconv.Itoa(n.count)
}

// prepare adds routes to the wanted leaves, in the transaction that began at t0.
//
// The first check keeps it from locking tables that have left the tree. The
// second is the proof: the Parses hold their locks, so it sees the catalogs as
// they did or later, and any change after it makes the server parse again,
// which the guard forbids. A Bind here could parse again unnoticed, so none is sent.
func (c *conn) prepare(st *statement, key partcache.Key, t0 time.Time) error {
	added := c.planRoutes(st)
	if len(added) == 0 {
		return nil
	}
	var result session.Result
	lock := c.names.prefix + "lock"
	c.Server.SendPrepare(&result, lock, upsert.LockSQL(st.tree.Root.Path(), t0), nil)
	c.Server.SendClose(link.Route{Handler: &result}, 'S', lock)
	if same, err := c.matchesCatalogs(st, key, added, &result); !same {
		return err
	}

	// These go whenever the client's statements go, as by DEALLOCATE ALL.
	c.Server.SendPrepare(&result, c.names.savepoint, "SAVEPOINT pgsluice_guard", nil)
	c.Server.SendPrepare(&result, c.names.release, "RELEASE pgsluice_guard", nil)
	c.Server.SendPrepare(&result, c.names.rollback, "ROLLBACK TO pgsluice_guard", nil)
	for _, r := range added {
		sql, types := upsert.LockSQL(r.node.Path(), t0), []byte(nil)
		if !r.node.Partitioned() {
			constraint, _ := st.tree.Constraint(r.node, st.upsert.Constraint)
			sql, types = st.upsert.LeafSQL(r.node.Path(), constraint, t0), st.types
		}
		c.Server.SendParse(link.Route{Handler: &result}, r.name, types, []byte(sql))
	}
	if same, err := c.matchesCatalogs(st, key, added, &result); !same {
		for _, r := range added {
			c.toClose = append(c.toClose, r.name)
		}
		return err
	}

	for _, r := range added {
		st.routes[r.node] = r
		for level := r; level != nil; level = level.parent {
			level.used = true
		}
	}
	c.prepared += len(added)
	st.backoff = 0
	c.withRoutes[st] = true
	return nil
}

// planRoutes returns the routes missing on the way to as many wanted leaves as fit, parents first.
func (c *conn) planRoutes(st *statement) (added []*route) {
	planned := map[*partcache.Node]*route{}
	var reach func(*partcache.Node) *route
	reach = func(node *partcache.Node) *route {
		if r := st.routes[node]; r != nil || node.Up == nil {
			return r
		}
		if planned[node] == nil {
			planned[node] = &route{parent: reach(node.Up), node: node, name: c.names.next()}
			added = append(added, planned[node])
		}
		return planned[node]
	}
	for _, leaf := range st.wanted {
		if depth := len(leaf.Path()) - 1; c.prepared+len(added)+depth <= maxPrepared {
			reach(leaf).inBlock = upsert.RoutingPays(len(leaf.Indexes), depth, true)
		}
	}
	return added
}

// matchesCatalogs waits for earlier requests, then reports whether the catalogs agree with
// the tree on every relation from the root to these routes. If not, the tree is dropped.
func (c *conn) matchesCatalogs(st *statement, key partcache.Key, routes []*route, earlier *session.Result) (same bool, err error) {
	if err := c.await(earlier); err != nil {
		st.treeSuspectSince = time.Now()
		return false, err
	}
	var oids []uint32
	var cached []catalog.Partition
	for _, r := range routes {
		for _, p := range r.node.Path() {
			if !slices.Contains(oids, p.OID) {
				oids, cached = append(oids, p.OID), append(cached, *p)
			}
		}
	}
	actual, err := catalog.Partitions(c, oids)
	if err != nil && !errors.Is(err, catalog.ErrPartitionNames) {
		return false, err
	}
	if !reflect.DeepEqual(actual, cached) {
		c.router.trees.Drop(key, st.tree)
		c.forgetTree(st)
		return false, nil
	}
	return true, nil
}
