package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"

	"pgsluice/internal/owner"
)

type ownerKey struct{}

// ExemptOwner is a server's ConnContext. It spares the token to our own user on loopback.
func ExemptOwner(ctx context.Context, conn net.Conn) context.Context {
	from, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	return context.WithValue(ctx, ownerKey{}, isTCP && from.IP.IsLoopback() && owner.Check(conn) == nil)
}

// requireToken passes on only requests that carry the token, or are exempt.
// Programs send it as a bearer token. A browser sends it as a password, and
// then repeats it for the page's own requests. The health checks stay open:
// they tell nothing, and many balancers cannot keep a secret.
func requireToken(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token)) // Equal lengths keep the comparison's time constant.
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		got := sha256.Sum256([]byte(offeredToken(req)))
		// Under any other name, the owner's browser may be asking for a web site.
		exempt := req.Context().Value(ownerKey{}) == true && isLocalHost(req.Host)
		if exempt || req.URL.Path == "/healthz" || req.URL.Path == "/readyz" || subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, req)
			return
		}
		challenge := `Basic realm="pgsluice", charset="UTF-8"`
		if req.Header.Get("X-Requested-With") != "" {
			challenge = `Bearer realm="pgsluice"` // to Basic a browser would hold the page's request, and prompt
		}
		w.Header().Set("WWW-Authenticate", challenge)
		http.Error(w, "this address needs the proxy's --admin-token, or the token that it logged at start-up: "+
			"give it as the password, with any user name, or send the header Authorization: Bearer TOKEN", http.StatusUnauthorized)
	})
}

func offeredToken(req *http.Request) string {
	if _, password, ok := req.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
