package admin

import (
	"context"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgsluice/internal/telemetry"
)

func newRecorder(t *testing.T) *telemetry.Recorder {
	t.Helper()
	r, err := telemetry.New(t.Context(), telemetry.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close(context.Background()) })
	return r
}

const token = "sesame"

func request(t *testing.T, h http.Handler, method, host, path string) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(t.Context(), method, path, nil)
	req.Host = host
	req.SetBasicAuth("", token)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w
}

func always() bool { return true }

func TestForeignHostIsRefusedOnLoopbackOnly(t *testing.T) {
	r := newRecorder(t)
	for host, local := range map[string]bool{
		"localhost": true, "LOCALHOST.:9000": true, "127.0.0.1:9000": true, "[::1]:9000": true, "": true,
		"site.example": false, "localhost.site.example:9000": false, "127.0.0.1.site.example": false, "192.0.2.1": false, ":9000": false,
	} {
		for _, path := range []string{"/", "/metrics", "/api/loads"} {
			if code := request(t, Handler(r, always, true, token), http.MethodGet, host, path).Code; (code == http.StatusOK) != local {
				t.Errorf("on loopback, Host %q and %s: %d", host, path, code)
			}
			if code := request(t, Handler(r, always, false, token), http.MethodGet, host, path).Code; code != http.StatusOK {
				t.Errorf("off loopback, Host %q and %s: %d", host, path, code)
			}
		}
	}
}

func TestRoutes(t *testing.T) {
	h := Handler(newRecorder(t), func() bool { return false }, true, token)
	for route, want := range map[string]int{
		"GET /healthz": 200, "HEAD /healthz": 200, "GET /readyz": 503, "GET /page/main.js": 200,
		"GET /nothing": 404, "GET /page/": 404, "POST /": 405, "DELETE /api/statements": 405,
	} {
		method, path, _ := strings.Cut(route, " ")
		w := request(t, h, method, "localhost", path)
		if w.Code != want || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d with %v, want %d", route, w.Code, w.Header(), want)
		}
	}
}

func TestEmptyListsAreNotNull(t *testing.T) {
	h := Handler(newRecorder(t), always, true, token)
	for _, name := range []string{"connections", "loads", "statements", "timeline", "transactions"} {
		if body := request(t, h, http.MethodGet, "localhost", "/api/"+name).Body.String(); strings.Contains(body, "null") || !strings.Contains(body, "[") {
			t.Errorf("%s: %s", name, body)
		}
	}
}

func TestPageNamesNoOutsideAsset(t *testing.T) {
	files, err := fs.Glob(page, "page/*")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, name := range files {
		content, _ := page.ReadFile(name)
		if strings.Contains(strings.ReplaceAll(string(content), "\"http://www.w3.org/", ""), "://") { // XML namespaces are not fetched
			t.Errorf("%s holds a URL", name)
		}
	}
}
