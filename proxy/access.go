package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/login"
	"pgsluice/internal/owner"
)

// The server sees only the proxy. So the questions that pg_hba.conf would ask of
// a client's address, encryption and operating-system user are asked here.

func parseAllowFrom(entries []string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		allowed, err := netip.ParsePrefix(entry)
		if one, notOne := netip.ParseAddr(entry); notOne == nil {
			allowed, err = one.Prefix(one.BitLen())
		}
		if err != nil || allowed.Addr().Is4In6() {
			return nil, fmt.Errorf("--allow-from %q: want an IP address, or a range such as 10.0.0.0/8", entry)
		}
		ranges = append(ranges, allowed)
	}
	return ranges, nil
}

// checkExposure takes the bound address, as Listen may be a name.
func (c Config) checkExposure(own *net.TCPAddr) error {
	switch {
	case own == nil || own.IP.IsLoopback():
	case len(c.AllowFrom) == 0:
		return fmt.Errorf("--listen %s is beyond loopback, and pg_hba.conf will see only the proxy's address: "+
			"name the clients that may connect, as in --allow-from 10.0.0.0/8", c.Listen)
	case c.TLSCert == "" && !c.AllowPlaintext:
		return fmt.Errorf("--listen %s is beyond loopback: give --tls-cert and --tls-key, or --allow-plaintext", c.Listen)
	}
	return nil
}

// checkAddress applies to cancel requests as well as logins.
func (p *Proxy) checkAddress(client net.Conn) error {
	from, isTCP := client.RemoteAddr().(*net.TCPAddr)
	if !isTCP {
		return nil
	}
	ip := from.AddrPort().Addr().Unmap().WithZone("")
	if ip.IsLoopback() || slices.ContainsFunc(p.allowFrom, func(allowed netip.Prefix) bool { return allowed.Contains(ip) }) {
		return nil
	}
	return &login.Refusal{
		Code:    pgerrcode.InvalidAuthorizationSpecification,
		Message: fmt.Sprintf("the address %s may not connect", ip),
		Hint:    "Add it to the proxy's --allow-from.",
	}
}

// policy is for the client on this socket, which is the one beneath any TLS.
func (p *Proxy) policy(socket net.Conn, upstream *login.Upstream) login.Policy {
	c := &p.config
	return login.Policy{
		// On loopback too: libpq answers a failed login over TLS by trying plaintext, silently.
		RequireTLS:     c.TLSCert != "" && !c.AllowPlaintext && !isSocket(c.Listen),
		TerminateSCRAM: c.TerminateSCRAM,
		Unchallenged: func() error {
			if c.AllowRemoteTrust {
				return nil
			}
			return checkUnchallenged(owner.Check(socket), socket.RemoteAddr(), upstream)
		},
	}
}

// checkUnchallenged judges a client whom the server took for the proxy. notOwner is the answer of owner.Check.
func checkUnchallenged(notOwner error, from net.Addr, upstream *login.Upstream) error {
	tcp, isTCP := from.(*net.TCPAddr)
	if notOwner == nil || errors.Is(notOwner, owner.ErrUnknowable) && isTCP && tcp.IP.IsLoopback() && !upstream.LendsIdentity() {
		return nil
	}
	return &login.Refusal{
		Code:    pgerrcode.InvalidAuthorizationSpecification,
		Message: "the server asked for no password, so without --allow-remote-trust only the proxy's own user may log in, and " + notOwner.Error(),
		Detail:  "A trust, peer, ident or cert rule vouches for the proxy, and not for its client.",
		Hint:    "Use scram-sha-256 for the proxy in pg_hba.conf, or start the proxy with --allow-remote-trust.",
	}
}
