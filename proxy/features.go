package proxy

import (
	"pgsluice/internal/bulk"
	"pgsluice/internal/catalog"
	"pgsluice/internal/keyset"
	"pgsluice/internal/session"
	"pgsluice/internal/upsert"
	"pgsluice/rewrite"
)

// features is what the proxy does beyond relaying, shared by all connections.
type features struct {
	budget *keyset.Budget
	// attach makes a session's interceptors, in the order that they see messages.
	attach func(*session.Session) []session.Interceptor
}

func newFeatures(c Config) (f features, err error) {
	tables, err := rewrite.NewTableFilter(c.Include, c.Exclude)
	if err != nil {
		return f, err
	}
	vouched := catalog.Vouched(c.Vouch)
	if err := vouched.Check(); err != nil {
		return f, err
	}
	f.budget = keyset.NewBudget(c.MemoryBudget, c.TempDir)
	if c.Mode == ModeOff {
		f.attach = func(*session.Session) []session.Interceptor { return nil }
		return f, nil
	}
	router := upsert.NewRouter(upsert.Config{
		Observe: c.Mode == ModeObserve, MinUses: c.MinUpserts, Tables: tables, Notices: c.Notices,
	})
	accelerator := bulk.NewAccelerator(bulk.Config{
		Observe: c.Mode == ModeObserve, MinRows: c.MinRows, Slow: c.SlowStatement, Tables: tables, Notices: c.Notices, Budget: f.budget,
		Vouched: vouched,
	})
	f.attach = func(s *session.Session) []session.Interceptor {
		return []session.Interceptor{router.Attach(s), accelerator.Attach(s)}
	}
	return f, nil
}
