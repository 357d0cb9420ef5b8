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

// serveAdmin makes a token if none is given. A given one is asked even of our
// own user, who may run the tunnel through which others come.
func (p *Proxy) serveAdmin() {
	ready := func() bool { return !p.unready.Load() }
	token := cmp.Or(p.config.AdminToken, rand.Text())
	server := &http.Server{
		Handler:     admin.Handler(p.recorder, ready, tcpAddress(p.adminListener).IP.IsLoopback(), token),
		ReadTimeout: adminTimeout, WriteTimeout: adminTimeout,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	if p.config.AdminToken == "" {
		server.ConnContext = admin.ExemptOwner
		p.announceToken(token)
	}
	if err := server.Serve(p.adminListener); !errors.Is(err, net.ErrClosed) {
		p.log.Error("the admin listener failed", "error", err)
	}
}

// announceToken ignores the log's level, since there is no other way to learn the token.
func (p *Proxy) announceToken(token string) {
	address := *tcpAddress(p.adminListener)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	page := url.URL{Scheme: "http", User: url.UserPassword("token", token), Host: address.String(), Path: "/"}
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "admin page", 0)
	line.Add("url", page.String())
	_ = p.log.Handler().Handle(context.Background(), line)
}
