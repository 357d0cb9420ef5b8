package proxy

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/login"
)

// newUpstream reads the files, if there are any.
func (c Config) newUpstream() (*login.Upstream, error) {
	files := login.UpstreamFiles{CA: c.UpstreamCA, Cert: c.UpstreamCert, Key: c.UpstreamKey}
	if c.UpstreamConfig != nil {
		if c.Upstream != "" || c.UpstreamSSLMode != "" || files != (login.UpstreamFiles{}) {
			return nil, errors.New("UpstreamConfig takes the place of the other Upstream fields: leave them empty")
		}
		return upstreamOf(c.UpstreamConfig)
	}
	address, err := login.ParseAddress(c.Upstream)
	if err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	return login.LoadUpstream(address, cmp.Or(c.UpstreamSSLMode, "prefer"), files)
}

// upstreamOf recovers sslmode from pgx's attempts: allow and prefer are a second one, made the other way.
func upstreamOf(server *pgconn.Config) (*login.Upstream, error) {
	mode, config := "require", server.TLSConfig
	if config == nil {
		mode = "disable"
	}
	for _, next := range server.Fallbacks {
		switch {
		case next.Host != server.Host || next.Port != server.Port:
			return nil, errors.New("UpstreamConfig names several servers, and a proxy has one")
		case mode == "require" && next.TLSConfig == nil:
			mode = "prefer"
		case mode == "disable" && next.TLSConfig != nil:
			mode, config = "allow", next.TLSConfig
		}
	}
	network, target := pgconn.NetworkAddress(server.Host, server.Port)
	return login.NewUpstream(login.Address{Network: network, Target: target}, mode, config), nil
}
