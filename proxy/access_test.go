package proxy

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/internal/login"
	"pgsluice/internal/owner"
	"pgsluice/internal/pgtest/testdb"
)

func TestOnlyNamedAddressesAndLoopbackMayConnect(t *testing.T) {
	server := testdb.Server(t)
	for ip, admitted := range map[string]bool{
		"127.0.0.9": true, "::1": true, "192.0.2.7": true, "198.51.100.1": true, "2001:db8::1": true,
		"192.0.2.8": false, "198.51.100.2": false, "2001:db9::1": false,
	} {
		t.Run(ip, func(t *testing.T) {
			config := Config{Upstream: server.Addr(), AllowFrom: []string{"192.0.2.0/29", " 198.51.100.1", "2001:db8::/32"}}
			p := start(t, config, func(p *Proxy) { p.listener = disguise{p.listener, ip} })
			if _, err := connect(t, server.URLVia(p.Addr(), "postgres")); (err == nil) != admitted || err != nil && !strings.Contains(err.Error(), "may not connect") {
				t.Errorf("admitted: %v, but got %v", admitted, err)
			}
			socket := dial(t, p)
			request, _ := (&pgproto3.CancelRequest{ProcessID: 1, SecretKey: []byte("none")}).Encode(nil)
			_, _ = socket.Write(request)
			if reply, _ := io.ReadAll(socket); strings.Contains(string(reply), "may not connect") == admitted {
				t.Errorf("a cancel request got %q", reply)
			}
		})
	}
}

// This is macOS over TCP.
func TestUnknowableUserIsAdmittedOnlyIfNoIdentityIsLent(t *testing.T) {
	tcp, socket := login.Address{Network: "tcp", Target: "127.0.0.1:5432"}, login.Address{Network: "unix", Target: "/s"}
	for name, c := range map[string]struct {
		from     string
		upstream *login.Upstream
		admitted bool
	}{
		"TCP":         {"127.0.0.1", login.NewUpstream(tcp, "prefer", &tls.Config{}), true},
		"remote":      {"192.0.2.1", login.NewUpstream(tcp, "disable", nil), false},
		"socket":      {"127.0.0.1", login.NewUpstream(socket, "disable", nil), false},
		"certificate": {"127.0.0.1", login.NewUpstream(tcp, "require", &tls.Config{Certificates: []tls.Certificate{{}}}), false},
	} {
		if err := checkUnchallenged(owner.ErrUnknowable, &net.TCPAddr{IP: net.ParseIP(c.from)}, c.upstream); (err == nil) != c.admitted {
			t.Errorf("%s: %v", name, err)
		}
	}
}
