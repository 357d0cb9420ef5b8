package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"pgsluice/internal/admin"
)

const adminTimeout = 30 * time.Second

// prepareAdmin makes a token if none is given. A given one is asked even of our
// own user, who may run the tunnel through which others come.
func (p *Proxy) prepareAdmin() {
	ready := func() bool { return !p.unready.Load() }
	p.adminToken = cmp.Or(p.config.AdminToken, rand.Text())
	p.adminServer = &http.Server{
		Handler:     admin.Handler(p.recorder, ready, tcpAddress(p.adminListener).IP.IsLoopback(), p.adminToken),
		ReadTimeout: adminTimeout, WriteTimeout: adminTimeout,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
	}
	if p.config.AdminToken == "" {
		p.adminServer.ConnContext = admin.ExemptOwner
	}
}

func (p *Proxy) serveAdmin() {
	if p.config.AdminToken == "" {
		p.announceToken()
	}
	if err := p.adminServer.Serve(p.adminListener); !errors.Is(err, http.ErrServerClosed) {
		p.log.Error("the admin listener failed", "error", err)
	}
}

// announceToken ignores the log's level, since there is no other way to learn the token.
func (p *Proxy) announceToken() {
	address := *tcpAddress(p.adminListener)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	page := url.URL{Scheme: "http", User: url.UserPassword("token", p.adminToken), Host: address.String(), Path: "/"}
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "admin page", 0)
	line.Add("url", page.String())
	_ = p.log.Handler().Handle(context.Background(), line)
}
