package tracing

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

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

func openPage(r *rig) *browser { return openPageAt(r, "http://"+r.Admin) }

func openPageAt(r *rig, url string) *browser {
	t := r.t
	t.Helper()
	path := findChromium(t)
	profile, err := os.MkdirTemp("", "pgsluice-chromium") // not t.TempDir: a child may still write to it at the end
	if err != nil {
		t.Fatal(err)
	}
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.UserDataDir(profile), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for flag := range strings.FieldsSeq(`headless disable-gpu disable-quic no-first-run disable-background-networking
		disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars force-prefers-reduced-motion`) {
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
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	b.run(hurry)
	b.shows("#status", "Live")
	return b
}

// hurry makes the page refresh sooner, and counts its refreshes.
const hurry = `{
	const later = setTimeout;
	window.refreshes = 0;
	window.setTimeout = (f, ms) => ms === 1000 ? (refreshes++, later(f, 200)) : later(f, ms);
}`

func (b *browser) run(script string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, script)
}

// awaitRefresh returns once a whole refresh has begun and ended.
func (b *browser) awaitRefresh() {
	b.t.Helper()
	b.until(fmt.Sprint("refreshes >= ", evaluate[int](b, "refreshes")+2))
}

func (b *browser) until(condition string) {
	b.t.Helper()
	harness.Eventually(b.t, condition, func() bool { return evaluate[bool](b, "Boolean("+condition+")") })
}

func (b *browser) expect(condition string) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+condition+")") {
		b.t.Errorf("not true: %s", condition)
	}
}

// text is what a reader sees, without hovering, of the first element that matches.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

func (b *browser) lacks(selector string, texts ...string) {
	b.t.Helper()
	shown := b.text(selector)
	for _, text := range texts {
		if strings.Contains(shown, text) {
			b.t.Errorf("%s shows %q: %s", selector, text, shown)
		}
	}
}

type box struct{ Left, Right, Top, Bottom float64 }

func (x box) middle() (float64, float64) { return (x.Left + x.Right) / 2, (x.Top + x.Bottom) / 2 }

// find scrolls to an element, and returns its place in the window.
func (b *browser) find(selector string) box {
	b.t.Helper()
	return evaluate[box](b, fmt.Sprintf(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: "center"});
		element.getBoundingClientRect().toJSON();
	}`, selector))
}

func (b *browser) mouse(event input.DispatchMouseEventType, x, y float64) {
	b.t.Helper()
	b.do(chromedp.MouseEvent(event, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

func (b *browser) selectText(selector string) {
	b.t.Helper()
	b.run(fmt.Sprintf("getSelection().selectAllChildren(document.querySelector(%q))", selector))
}

func (b *browser) filter(text string) {
	b.t.Helper()
	b.run(fmt.Sprintf(`filter.value = %q; filter.dispatchEvent(new Event("input"))`, text))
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
		for deadline := time.Now().Add(harness.Patience); !strings.Contains(b.text(selector), text); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.t.Fatalf("%s never showed %q; it shows %q", selector, text, b.text(selector))
			}
		}
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.find(selector).middle()))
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
		b.awaitRefresh()
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}
