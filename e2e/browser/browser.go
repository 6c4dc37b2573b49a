// Package browser drives Chromium as a user would, for end-to-end tests and benchmarks.
package browser

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"claw/e2e/rig"
)

// A Browser is a running Chromium that can reach loopback only.
type Browser struct{ ctx context.Context }

// Start runs Chromium until the test ends.
func Start(t testing.TB) Browser {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Need(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"), chromedp.Flag("no-proxy-server", true),
	)...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx) // it ends with the allocator
	rig.Must(t, chromedp.Do(ctx))
	return Browser{ctx}
}

// A Page is a tab. Its test fails if a script throws or breaks the Content-Security-Policy.
type Page struct {
	t   testing.TB
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// Open opens an address in a profile of its own, with no cookies.
func (b Browser) Open(t testing.TB, address string) *Page {
	t.Helper()
	return open(t, b.ctx, address, chromedp.WithNewBrowserContext())
}

// Beside opens an address in another window of the same profile.
func (p *Page) Beside(address string) *Page {
	p.t.Helper()
	return open(p.t, p.ctx, address, chromedp.WithExistingBrowserContext(chromedp.FromContext(p.ctx).BrowserContextID))
}

func open(t testing.TB, parent context.Context, address string, profile chromedp.ContextOption) *Page {
	t.Helper()
	p := &Page{t: t}
	ctx, closeTab := chromedp.NewContext(parent, profile, chromedp.WithNewWindow(true), chromedp.WithListener(p.hear))
	p.ctx = ctx
	t.Cleanup(func() {
		if faults := p.Faults(); len(faults) > 0 {
			t.Errorf("the page reported:\n%s", strings.Join(faults, "\n"))
		}
		if t.Failed() {
			t.Logf("the page shows:\n%s", p.Text("main"))
		}
		closeTab()
	})
	rig.Must(t, chromedp.Do(ctx))
	p.Resize(1200, 800, false)
	p.Go(address)
	return p
}

func (p *Page) hear(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		p.faults = append(p.faults, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *cdplog.EventEntryAdded:
		if e.Entry.Source == cdplog.EntrySourceSecurity {
			p.faults = append(p.faults, e.Entry.Text)
		}
	}
}

// Faults takes what has gone wrong in the page so far, which then does not fail the test.
func (p *Page) Faults() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { p.faults = nil }()
	return slices.Clone(p.faults)
}

func try[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	result, err := try(p, action)
	rig.Must(p.t, err)
	return result
}

// Go loads an address.
func (p *Page) Go(address string) {
	p.t.Helper()
	run(p, chromedp.Navigate(address))
}

// Reload loads the page again.
func (p *Page) Reload() {
	p.t.Helper()
	run(p, chromedp.Reload())
}

// ClearCache makes the next load fetch everything.
func (p *Page) ClearCache() {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, network.ClearBrowserCache, struct{}{})
	rig.Must(p.t, err)
}

// Resize sets the size of the window, and the colours that its user prefers.
func (p *Page) Resize(width, height int64, dark bool) {
	p.t.Helper()
	run(p, chromedp.EmulateViewport(width, height))
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: map[bool]string{false: "light", true: "dark"}[dark]}
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
	rig.Must(p.t, err)
}

// Screenshot is a PNG of the window.
func (p *Page) Screenshot() []byte {
	p.t.Helper()
	return run(p, chromedp.CaptureScreenshot())
}

// Eval returns the value of a JavaScript expression, which may be a promise.
func Eval[T any](p *Page, format string, args ...any) T {
	p.t.Helper()
	return run(p, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// Until waits until a JavaScript expression is true, also across a reload.
func (p *Page) Until(format string, args ...any) {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	rig.Eventually(p.t, expression, func() bool {
		yes, _ := try(p, chromedp.Evaluate[bool]("!!("+expression+")"))
		return yes
	})
}

// Text is what a user can read in the elements that a selector picks.
func (p *Page) Text(selector string) string {
	text, _ := try(p, chromedp.Evaluate[string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`, selector)))
	return text
}

// Sees waits until each of the texts can be read in the elements that a selector picks.
func (p *Page) Sees(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		rig.Eventually(p.t, fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(p.Text(selector), text) })
	}
}

// Press waits for a button, link or summary with these words or this label, and clicks it with the mouse. An open dialog's come first.
func (p *Page) Press(label string) {
	p.t.Helper()
	var at []float64
	rig.Eventually(p.t, "there is "+label+" to press", func() bool {
		at, _ = try(p, chromedp.Evaluate[[]float64](fmt.Sprintf(`(() => {
			const e = [...(document.querySelector("dialog") ?? document).querySelectorAll("button, a, summary")]
				.find(e => e.checkVisibility({visibilityProperty: true}) && (e.ariaLabel ?? e.innerText).trim().split("\n")[0] === %q);
			e.scrollIntoView({block: "nearest"});
			const box = e.getBoundingClientRect(), at = [box.x + box.width / 2, box.y + box.height / 2];
			return e.contains(document.elementFromPoint(...at)) && document.getAnimations().every(a => a.transitionProperty === undefined) ? at : [];
		})()`, label)))
		return len(at) == 2
	})
	run(p, chromedp.MouseClickXY(at[0], at[1]))
}

// Type waits for a field, and replaces what it holds.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Until(`(e => (e.focus(), e.select(), e === document.activeElement))(document.querySelector(%q))`, selector)
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	rig.Must(p.t, err)
}

// Keys presses keys, as package kb names them.
func (p *Page) Keys(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 { // as on a real keyboard, a key press that the page cancels types nothing
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			rig.Must(p.t, err)
		}
	}
}

// Say sends a message in the chat.
func (p *Page) Say(text string) {
	p.t.Helper()
	p.Type("#message", text)
	p.Keys("\r")
	p.Until(`document.querySelector("#message").value === ""`)
}

// Usable is how long after the start of its loading the chat showed its messages and took input.
func (p *Page) Usable() time.Duration {
	p.t.Helper()
	p.Until(`performance.getEntriesByName("usable").length`)
	return time.Duration(Eval[float64](p, `performance.getEntriesByName("usable")[0].startTime`) * float64(time.Millisecond))
}
