// Package admin serves the read-only side of the proxy: the page, its JSON,
// the metrics and the health checks.
package admin

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"pgsluice/internal/telemetry"
)

//go:embed page
var page embed.FS

// With Trusted Types required and no policy allowed, the browser itself
// refuses to turn a string into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves r to those who have the token. ready answers /readyz. loopback says
// that the listener is on a loopback address, where only local names are accepted as Host.
func Handler(r *telemetry.Recorder, ready func() bool, loopback bool, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, req *http.Request) {
		http.ServeFileFS(w, req, page, "page/index.html")
	})
	mux.Handle("GET /page/{file}", http.FileServerFS(page))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.Metrics(), promhttp.HandlerOpts{}))
	mux.Handle("GET /api/summary", serveJSON(r.Summary))
	mux.Handle("GET /api/account", serveJSON(r.Account))
	mux.Handle("GET /api/connections", serveJSON(r.Connections))
	mux.Handle("GET /api/loads", serveJSON(r.Loads))
	mux.Handle("GET /api/statements", serveJSON(r.Statements))
	mux.Handle("GET /api/timeline", serveJSON(r.Timeline))
	mux.Handle("GET /api/transactions", serveJSON(r.Transactions))

	guarded := requireToken(token, mux)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		// A web site can point its own name at 127.0.0.1 and read us as its own origin.
		if loopback && !isLocalHost(req.Host) {
			http.Error(w, "this address answers only to localhost and loopback addresses: "+
				"use one as the Host, or give --admin an address that is not loopback", http.StatusForbidden)
			return
		}
		guarded.ServeHTTP(w, req)
	})
}

func isLocalHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback()
	}
	// Browsers always send a Host; HTTP/1.0 health checks may not.
	return hostPort == "" || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

func serveJSON[T any](snapshot func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(snapshot()) // fails only when the client has gone
	}
}
