package tracing

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

// browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{
		"chromium", "chromium-browser", "google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("the page's test needs chromium on PATH")
	return ""
}

func openPage(r *rig) *browser {
	t := r.t
	t.Helper()
	path := findChromium(t)
	profile, err := os.MkdirTemp("", "pgsluice-chromium") // not t.TempDir: a child may still write to it at the end
	if err != nil {
		t.Fatal(err)
	}
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.UserDataDir(profile), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for flag := range strings.FieldsSeq(`headless disable-gpu disable-quic no-first-run disable-background-networking
		disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars`) {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		_ = os.RemoveAll(profile)
	})
	b := &browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate("http://"+r.Admin))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// shows waits until the first element that matches holds all the texts.
func (b *browser) shows(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		harness.Eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
			return strings.Contains(evaluate[string](b, fmt.Sprintf(`document.querySelector(%q)?.textContent ?? ""`, selector)), text)
		})
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// look sets the width and the colour scheme. If PGSLUICE_SCREENSHOTS names a directory, it saves a picture there.
func (b *browser) look(name string, width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 800))
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
		b.t.Fatal(err)
	}
	harness.Eventually(b.t, "the page to fit its window", func() bool {
		return evaluate[bool](b, `document.documentElement.scrollWidth <= document.documentElement.clientWidth &&
			[...document.querySelectorAll("section")].every((s) => s.scrollWidth <= s.clientWidth)`)
	})
	if dir := os.Getenv("PGSLUICE_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestPageFollowsTheProxy(t *testing.T) {
	const markup = "<img src=x id=injected>"
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, fmt.Sprintf(`CREATE TABLE %q (id int CONSTRAINT %[1]q REFERENCES customers)`, markup))
	b := openPage(r)
	console := chromedp.Console(b.ctx)
	b.shows("#status", "Live")
	b.shows("main", "No accelerated loads yet", "No load has been declined", "No statements yet", "No transaction is open")
	b.look("empty", 1280, "light")

	c := r.dial()
	c.Send(harness.Q(copyOrders))
	c.Await(harness.CopyIn)
	c.Send(harness.CopyData(orderRows(1500))...)
	b.shows("#running", "orders", "1,500 rows")
	c.Send(&pgproto3.CopyDone{})
	c.Await(harness.Ready)
	c.Run(harness.Copy(fmt.Sprintf("COPY %q FROM STDIN", markup), "1\n2\n"), harness.Copy("COPY audited FROM STDIN", "1\ta\n2\tb\n"),
		harness.Query("TABLE products", "TABLE products", "TABLE products", "BEGIN", fmt.Sprintf("TABLE %q", markup)))
	b.shows("#recent", "accelerated", "37 distinct keys", "round trips", "check orders_product_fkey", "30 keys", markup)
	b.shows("#declined", "audited", "user_trigger", "Fix")
	b.shows("#transactions", "idle in transaction", markup)
	b.shows("#statements", markup)
	b.shows("#timeline", "p99.9")
	if evaluate[bool](b, `document.getElementById("injected") !== null`) {
		t.Error("a name became markup")
	}

	b.click("#sort-calls")
	b.shows("#statements tbody tr:first-child", "products")
	b.click("#sort-calls")
	b.shows("#statements tbody tr:last-child", "products")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "audited"))
	b.shows("#statements tbody tr:only-child", "audited")

	const background = "getComputedStyle(document.body).backgroundColor"
	b.look("light", 1280, "light")
	light := evaluate[string](b, background)
	b.look("narrow-dark", 360, "dark")
	if evaluate[string](b, background) == light {
		t.Error("the dark page has the light background")
	}

	evaluate[chromedp.Void](b, `console.log("end")`)
	for message, err := range console {
		if err != nil || message.Text == "end" {
			break
		}
		t.Errorf("the browser's console says: %v", message)
	}

	r.Kill()
	b.shows("#status", "Disconnected")
	b.shows("#offline:not([hidden])", "does not answer")
	b.shows("#recent", "orders")
	b.look("disconnected", 800, "light")
}

func TestForeignHostIsRefused(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.Admin+"/api/statements", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Host = "site.example"
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("status %s", response.Status)
	}
}
