package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"claw/e2e/browser"
	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
)

// TestWeb runs all that needs a browser, in one Chromium.
func TestWeb(t *testing.T) {
	t.Parallel()
	chromium := browser.Start(t)
	for name, test := range map[string]func(*testing.T, browser.Browser){
		"TheFirstStartsLinkSignsInOnce":         webLinkSignsInOnce,
		"AnInvitedMemberSeesOnlyTheirOwn":       webMemberSeesTheirOwn,
		"AReloadInMidReplyLosesNothing":         webReloadLosesNothing,
		"AQuestionOutlivesAReload":              webQuestionOutlivesReload,
		"WhatIsSentWhileTheGatewayIsDownWaits":  webOfflineMessageWaits,
		"AnAlertShowsOnceInWhateverViewIsOpen":  webAlerts,
		"ABackgroundResultShowsOnceAsWritten":   webBackgroundResult,
		"AMessageThatJoinsATurnKeepsItsPlace":   webJoinedMessage,
		"CommandsCompleteAndEscapeStops":        webKeyboard,
		"AnAttachedCodingAgentIsNamed":          webCodingAgent,
		"ASecondWindowFollows":                  webSecondWindowFollows,
		"ConversationsAreSearchedAndPaged":      webSearchAndPages,
		"DroppedFilesReachTheModel":             webFilesReachTheModel,
		"MarkdownIsRendered":                    webMarkdown,
		"AnyMarkdownIsSafeAndLosesNothing":      webMarkdownFuzz,
		"MarkupStaysTextAndLoadsNothing":        webMarkupStaysText,
		"OtherPagesCannotActAsTheUser":          webOtherPagesCannotAct,
		"SetUpNeedsNoFileAndNoRestart":          webSetUp,
		"EveryViewShowsItsDataAndFitsTheScreen": webViews,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, chromium)
		})
	}
}

func webLink(g *rig.Gateway) string { return strings.TrimSpace(g.Run("", "web").Out) }

// webOpen signs the owner in, and waits for the chat.
func webOpen(t *testing.T, b browser.Browser, g *rig.Gateway) *browser.Page {
	t.Helper()
	page := b.Open(t, webLink(g))
	page.Usable()
	return page
}

// webNewChat returns once the new chat has replaced the last, whose field would else take what is typed.
func webNewChat(page *browser.Page) {
	page.Until(`(window.lastField = document.querySelector("#message"), true)`)
	page.Press("New chat")
	page.Until(`(field => field !== null && field !== window.lastField)(document.querySelector("#message"))`)
}

// webShows waits until the conversation is idle and reads as these lines.
func webShows(t *testing.T, page *browser.Page, lines ...string) {
	t.Helper()
	page.Until(`!document.querySelector(".messages [aria-busy=true]") &&
		document.querySelector(".messages").innerText.split("\n").filter(Boolean).join("|") === %q`, strings.Join(lines, "|"))
}

func webLinkSignsInOnce(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient)))
	link := regexp.MustCompile(`http://\S+#link=\S+`)
	rig.Eventually(t, "the link is printed", func() bool { return link.MatchString(g.Log.String()) })
	page := b.Open(t, link.FindString(g.Log.String()))
	page.Say("hello")
	webShows(t, page, "hello", "echo: hello")
	rig.Lacks(t, browser.Eval[string](page, `location.href + document.cookie`), "claw_")
	second := page.Beside(webLink(g))
	second.Usable()
	if devices := g.Ask("devices"); strings.Count(devices, "Chrome on Linux") != 1 {
		t.Fatalf("one browser, signed in twice: %s", devices)
	}

	b.Open(t, link.FindString(g.Log.String())).Sees(".signin", "That link has been used")
	page.Press("Sign out")
	page.Sees(".signin", "Sign in to Claw")
	second.Sees(".signin", "Sign in to Claw")
	rig.Lacks(t, g.Ask("devices"), "Chrome")

	g.Stop()
	g.Start().Stop()
	if links := link.FindAllString(g.Log.String(), -1); len(links) != 1 {
		t.Fatalf("two starts printed %d links", len(links))
	}
}

func webMemberSeesTheirOwn(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient)))
	owner := webOpen(t, b, g)
	owner.Say("the owner's secret")
	owner.Sees(".messages", "echo: the owner's secret")
	ownersChat := browser.Eval[string](owner, `location.href`)
	g.Ask(`tool memory action=save text="a secret note"`)
	owner.Press("Devices")
	owner.Press("Invite someone")
	owner.Type("dialog input", "Bob")
	owner.Press("Invite")
	owner.Sees(".page", "makes Bob a member")
	code := strings.TrimSpace(owner.Text(".secret"))

	member := b.Open(t, ownersChat)
	member.Type("#code", "1"+code)
	member.Press("Sign in")
	member.Sees(".problem", "Invalid or expired code")
	member.Type("#code", " "+code[:3]+" "+code[3:])
	member.Press("Sign in")
	member.Sees("body", "What can I do for you?", "Your conversations will be listed here", "Bob", "Memory")
	rig.Lacks(t, member.Text("body"), "secret", "Set-up", "Peers")
	member.Press("Memory")
	member.Sees(".page", "Nothing here")
	member.Press("Devices")
	member.Sees(".page", "this one")
	if rows := browser.Eval[int](member, `document.querySelectorAll(".row").length`); rows != 1 || strings.Contains(member.Text(".page"), "Invite") {
		t.Fatalf("a member sees %d devices, or may invite", rows)
	}

	webNewChat(member)
	member.Say("hi")
	webShows(t, member, "hi", "echo: hi")
	owner.Reload()
	owner.Press("Unpair") // the newest is first
	owner.Press("Unpair")
	member.Sees(".signin", "Sign in to Claw")
}

func webReloadLosesNothing(t *testing.T, b browser.Browser) {
	words := make(chan struct{}, 2)
	words <- struct{}{}
	words <- struct{}{}
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		switch {
		case said(r) == "and then?":
			return modeltest.Text("Nothing.")
		case len(r.LastResults()) == 0:
			return modeltest.Reply{Text: "Let me note that.", Calls: []modeltest.Call{{Name: "write", Args: `{"path":"a.txt","content":"hi"}`}}}
		}
		return modeltest.Reply{Text: "one two three four", Gate: words}
	})
	page := webOpen(t, b, rig.Start(t, free(model)))
	page.Say("count")
	page.Sees(".answer", "one two")
	page.Say("and then?")
	page.Type("#message", "half a thou")

	page.Reload()
	page.Sees(".messages", "count", "Let me note that.", "write", "one two", "and then?")
	page.Until(`document.querySelector("#message").value === "half a thou"`)
	close(words)
	whole := []string{"count", "Let me note that.", "write", "a.txt · hi", "one two three four", "and then?", "Nothing."}
	webShows(t, page, whole...)
	page.Reload()
	webShows(t, page, whole...)
	page.Press("write")
	page.Sees(".call", "Wrote 2 bytes to a.txt")
	if calls := len(model.Requests()); calls != 3 {
		t.Fatalf("the model was called %d times", calls)
	}
}

func webQuestionOutlivesReload(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient))+"[tools]\nask = [\"write\"]\n")
	page := webOpen(t, b, g)
	page.Say(`call write {"path":"a.txt","content":"hi"}`)
	page.Sees(".question", "Run write")
	page.Reload()
	page.Sees(".question", "Run write", "a.txt")
	webShoot(t, page, "question")
	page.Press("Approve")
	page.Sees(".answer", "result: Wrote 2 bytes")
	page.Until(`!document.querySelector(".question")`)

	page.Say(`call write {"path":"b.txt","content":"hi"}`)
	page.Press("Deny")
	page.Sees(".answer", "failed", "the user said no")
	if _, err := os.Stat(filepath.Join(g.Workspace(), "b.txt")); err == nil {
		t.Fatal("a denied call ran")
	}

	// A question that is pushed to the browser as a device can be answered in any view.
	device := browser.Eval[string](page, `import("./static/api.js").then(api => api.get("/web/me")).then(me => me.device)`)
	page.Press("Tasks")
	rig.Open(t, g.Owner(), url.Values{"session_id": {device}}).Ask(`tool task action=start prompt='call write {"path":"c.txt","content":"hi"}'`)
	page.Sees(".alerts", "Run write", "c.txt")
	page.Press("Approve")
	page.Sees(".alerts", "Wrote 2 bytes")
}

func webOfflineMessageWaits(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient)))
	page := webOpen(t, b, g)
	page.Say("one")
	webShows(t, page, "one", "echo: one")
	g.Kill()
	page.Sees(".banner", "Reconnecting")
	page.Say("two")
	g.Start()
	webShows(t, page, "one", "echo: one", "two", "echo: two")
	page.Until(`!document.querySelector(".banner:not([hidden])")`)
}

func webAlerts(t *testing.T, b browser.Browser) {
	g := rig.Start(t, "")
	owner, member := webOpen(t, b, g), b.Open(t, g.URL)
	member.Type("#code", regexp.MustCompile(`\d{6}`).FindString(g.Ask("/invite Bob")))
	member.Press("Sign in")
	member.Press("Activity")
	member.Sees(".page", "Nothing has happened yet")
	owner.Go(g.URL + "/#/chat/console")
	g.Stop()
	g.Start()
	g.Ask("/notify <b>Smoke</b> in the kitchen")
	for _, page := range []*browser.Page{owner, member} {
		page.Sees(".alerts", "[ALERT] <b>Smoke</b> in the kitchen")
	}
	webShoot(t, member, "alert")
	g.Ask(`tool activity action=publish title="Still live" text=yes`)
	member.Sees(".page", "Still live")

	member.Press("Dismiss")
	webNewChat(member)
	member.Say("/notify only mine")
	member.Until(`document.querySelector(".alerts").innerText.trim() === "[ALERT] only mine"`)
	owner.Say("/notify last")
	owner.Sees(".alerts", "last")
	owner.Sees(".messages", "Event published")
	if shown := owner.Text("main"); strings.Count(shown, "[ALERT]") != 2 {
		t.Fatalf("the owner should see two alerts in:\n%s", shown)
	}

	// Signing in as someone else leaves no window to the user before.
	member.Beside(webLink(g)).Usable()
	member.Sees("#sidebar", "Set-up")
}

func webBackgroundResult(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, func(modeltest.Request) modeltest.Reply { return modeltest.Text(`Take the **"28"** tram.`) })))
	page := webOpen(t, b, g)
	page.Say(`tool task action=start prompt="Find a way"`)
	page.Sees(".notice", `Take the "28" tram.`)
	page.Say("thanks") // it waits behind the conversation's note of the result
	page.Sees(".answer", "tram")
	g.Stop()
	page.Sees(".banner", "Reconnecting")
	g.Start()
	page.Until(`!document.querySelector(".banner:not([hidden])")`) // the transcript has been read again
	for range 2 {
		page.Sees(".notice", `Take the "28" tram.`)
		if shown := page.Text(".notice"); strings.Count(shown, "tram") != 1 || strings.Contains(shown, "instruction") {
			t.Fatalf("the result reads %q", shown)
		}
		page.Reload()
	}
}

func webJoinedMessage(t *testing.T, b browser.Browser) {
	words := make(chan struct{})
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if len(r.Messages) == 1 {
			return modeltest.Reply{Text: "Noting.", Gate: words, Calls: []modeltest.Call{{Name: "write", Args: `{"path":"a.txt","content":"hi"}`}}}
		}
		return modeltest.Text("Both done.")
	})
	g := rig.Start(t, free(model))
	page := webOpen(t, b, g)
	page.Say("first")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	page.Say("second")
	session := browser.Eval[string](page, `localStorage.getItem("session")`)
	rig.Eventually(t, "both wait", func() bool {
		return len(webGet[protocol.Transcript](t, g.Owner(), "/sessions/%s/messages", session).Pending) == 2
	})
	close(words)
	webShows(t, page, "first", "Noting.", "write", "a.txt · hi", "second", "Both done.")
}

func webKeyboard(t *testing.T, b browser.Browser) {
	model := newModel(t, obedient)
	page := webOpen(t, b, rig.Start(t, free(model)))
	page.Keys("hang\r") // the composer has the focus
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	page.Until(`(document.querySelector(".scroller").focus(), true)`)
	page.Keys(kb.Escape)
	webShows(t, page, "hang", "Stopped.")

	page.Type("#message", "/cl")
	page.Keys("e")
	page.Sees("#commands", "/clear", "/cleartool")
	page.Until(`document.querySelectorAll("#commands li").length === 2`)
	webShoot(t, page, "commands")
	page.Keys(kb.ArrowDown + kb.Tab)
	page.Until(`document.querySelector("#message").value === "/cleartool "`)
	page.Say("/clear")
	webShows(t, page, "Stopped.", "/clear", "Session cleared.")

	webNewChat(page)
	page.Sees(".welcome:not([hidden])", "What can I do")
	page.Say("status")
	page.Sees(".answer", "Uptime")
	page.Sees("main h1", "New chat") // a command names no conversation
}

func webCodingAgent(t *testing.T, b browser.Browser) {
	page := webOpen(t, b, rig.Start(t, acpDrivers(t, "")))
	const wantsModel = `document.querySelector(".banner:not([hidden])")`
	page.Until(`!!` + wantsModel)
	page.Say("/acp attach --cwd " + t.TempDir())
	page.Sees("header .status", "plain is attached")
	page.Until(`!` + wantsModel)
	page.Say("/acp detach")
	page.Until(`!!` + wantsModel + ` && !document.querySelector("header .status").innerText`)
}

func webSecondWindowFollows(t *testing.T, b browser.Browser) {
	first := webOpen(t, b, rig.Start(t, free(newModel(t, obedient))))
	second := first.Beside(browser.Eval[string](first, `location.href`))
	second.Usable()
	var lines []string
	for i, page := range []*browser.Page{first, second, second, first} {
		page.Say(fmt.Sprint("message ", i))
		lines = append(lines, fmt.Sprint("message ", i), fmt.Sprint("echo: message ", i))
		webShows(t, first, lines...)
		webShows(t, second, lines...)
	}
}

func webSearchAndPages(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient)))
	rig.Open(t, g.Owner(), url.Values{"session_id": {"short"}}).Ask("Rezept für Käse")
	long := rig.Open(t, g.Owner(), url.Values{"session_id": {"long"}})
	var lines []string
	for i := range 30 {
		lines = append(lines, fmt.Sprint("line ", i), long.Ask(fmt.Sprint("line ", i)))
	}
	page := webOpen(t, b, g)
	page.Press("line 0")
	webShows(t, page, lines[10:]...)
	page.Until(`(s => s.scrollTop > 0 && s.scrollHeight - s.scrollTop - s.clientHeight < 2)(document.querySelector(".scroller"))`)
	page.Until(`((s => s.scrollTop = s.scrollTop ? 0 : 300)(document.querySelector(".scroller")), document.querySelector(".older").hidden)`)
	webShows(t, page, lines...)

	page.Type("#sidebar input", "KÄSE echo")
	page.Until(`document.querySelectorAll(".sessions a").length === 1`)
	page.Press("Rezept für Käse")
	webShows(t, page, "Rezept für Käse", "echo: Rezept für Käse")
}

// webDrop drops a file on the chat.
func webDrop(page *browser.Page, name string, content []byte) {
	page.Until(`(() => {
		const dataTransfer = new DataTransfer();
		dataTransfer.items.add(new File([Uint8Array.from(%q.match(/../g), hex => parseInt(hex, 16))], %q));
		return !document.querySelector(".chat").dispatchEvent(new DragEvent("drop", {dataTransfer, cancelable: true}));
	})()`, fmt.Sprintf("%x", content), name)
}

func webFilesReachTheModel(t *testing.T, b browser.Browser) {
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+"vision = true\n")
	page := webOpen(t, b, g)
	var picture bytes.Buffer
	rig.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 120, 80))))
	webDrop(page, "dark.png", picture.Bytes())
	webDrop(page, "notes.txt", []byte("milk"))
	webShoot(t, page, "files-dropped")
	page.Say("look")
	page.Sees(".answer", "echo: look")
	if m := model.Requests()[0].Messages[0]; len(m.Images) != 1 || !strings.Contains(m.Text, "notes.txt") {
		t.Fatalf("the model got %d images and %q", len(m.Images), m.Text)
	}

	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "made.png"), picture.Bytes(), 0o600))
	page.Say(`call send_file {"path":"made.png"}`)
	for range 2 {
		page.Sees(".messages", "notes.txt", "result: ")
		page.Until(`[...document.querySelectorAll(".messages img")].map(i => i.naturalWidth).join() === "120,120"`)
		page.Reload()
	}
}

func webMarkdown(t *testing.T, b browser.Browser) {
	page := webOpen(t, b, rig.Start(t, ""))
	// Rendered letter by letter, as it streams, each must end as it does when rendered at once.
	render := func(text string) string {
		return browser.Eval[string](page, `import("./static/markdown.js").then(({markdown}) => {
			const text = %q, [whole, streamed] = [0, 1].map(() => document.createElement("div"));
			for (let i = 1; i <= text.length; i++) markdown(streamed, text.slice(0, i));
			if (markdown(whole, text).innerHTML !== streamed.innerHTML) return "streamed: " + streamed.innerHTML;
			whole.querySelectorAll("button").forEach(button => button.remove());
			return whole.innerHTML.replace(/ (dir|tabindex|title|target|rel)="[^"]*"/g, "");
		})`, text)
	}
	for text, want := range map[string]string{
		"a **b *c* d** ~~e~~ `f*g*` _h_":   "<p>a <strong>b <em>c</em> d</strong> <del>e</del> <code>f*g*</code> <em>h</em></p>",
		"***a*** **b *c*** *d **e** f*":    "<p><strong><em>a</em></strong> <strong>b <em>c</em></strong> <em>d <strong>e</strong> f</em></p>",
		`2*3*4 snake_case_name \*a\* * b`:  "<p>2*3*4 snake_case_name *a* * b</p>",
		"# A\r\ntext\n\n---\n> q\n> r":     "<h2>A</h2><p>text</p><hr><blockquote><p>q\nr</p></blockquote>",
		"3. a\n   - b\n\n4. c\n- [x] d":    `<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol><ul><li><p>☑ d</p></li></ul>`,
		"````md\n```\n<b>\n````\nafter":    `<figure class="code"><figcaption><span>md</span></figcaption><pre><code>` + "```\n&lt;b&gt;</code></pre></figure><p>after</p>",
		"- a\n  ```\n  x\n\n  y\n  ```":    `<ul><li><p>a</p><figure class="code"><figcaption><span></span></figcaption><pre><code>` + "x\n\ny</code></pre></figure></li></ul>",
		"a|b\n-|-:\n`x\\|y`|2\nend":        `<div class="table"><table><thead><tr><th>a</th><th class="right">b</th></tr></thead><tbody><tr><td><code>x|y</code></td><td class="right">2</td></tr></tbody></table></div><p>end</p>`,
		"(see https://a.test/x_(y)_z).":    `<p>(see <a href="https://a.test/x_(y)_z">https://a.test/x_(y)_z</a>).</p>`,
		"[a **b**](https://a.test/?c=1)":   `<p><a href="https://a.test/?c=1">a <strong>b</strong></a></p>`,
		"[https://a.test](https://b.test)": `<p><a href="https://b.test">https://a.test</a></p>`,
		"[a](javascript:alert(1)) [b](/)":  "<p>[a](javascript:alert(1)) [b](/)</p>",
	} {
		if got := render(text); got != want {
			t.Errorf("%q gives\n%s, want\n%s", text, got, want)
		}
	}
}

// webMarkdownFuzz tries one seed, or as many as CLAW_TEST_MARKDOWN_SEEDS says.
func webMarkdownFuzz(t *testing.T, b browser.Browser) {
	page := webOpen(t, b, rig.Start(t, ""))
	seeds, _ := strconv.Atoi(os.Getenv("CLAW_TEST_MARKDOWN_SEEDS"))
	for seed := range max(seeds, 1) {
		if fault := browser.Eval[string](page, "(%s)(%d, 3000)", cliFileText(t, "testdata/markdown-fuzz.js"), seed+1); fault != "" {
			t.Errorf("seed %d: %s", seed+1, fault)
		}
	}
}

// webOutsider serves a page from another port, and counts the requests that it gets for anything else.
func webOutsider(t *testing.T) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && r.URL.Path != "/favicon.ico" {
			requests.Add(1)
		}
		fmt.Fprint(w, "<!doctype html>another site")
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func webMarkupStaysText(t *testing.T, b browser.Browser) {
	outside, requests := webOutsider(t)
	markup := `<img src=` + outside + `/a onerror=alert(1)>`
	g := rig.Start(t, free(newModel(t, obedient)))
	page := webOpen(t, b, g)
	noPictures := func() {
		t.Helper()
		if found := browser.Eval[int](page, `document.querySelectorAll("body script, body img:not([src='static/icon.svg'])").length`); found > 0 {
			t.Fatalf("markup made %d elements", found)
		}
	}
	webDrop(page, `<img src=x onerror=alert(1)>.txt`, []byte("x"))
	page.Sees(".composer", "<img src=x")
	page.Say(markup + " <script>alert(1)</script> ![chart](" + outside + "/b.png)")
	page.Sees(".answer", markup, "<script>alert(1)</script>", "Image: chart")
	page.Sees(".sessions", markup)
	noPictures()

	page.Press("Devices")
	page.Press("Rename")
	page.Type("dialog input", markup)
	page.Press("Save")
	page.Sees(".row", markup)
	noPictures()

	// Should markup ever slip through, the policy stops it.
	stopped := browser.Eval[[]string](page, `Promise.allSettled([
		async () => { document.body.innerHTML = "<b>x</b>" },
		() => Object.assign(new Image(), {src: %[1]q}).decode(),
		() => fetch(%[1]q, {mode: "no-cors"}),
		() => import(%[1]q),
	].map(attempt => attempt())).then(all => all.map(one => one.status))`, outside+"/c")
	if strings.Join(stopped, " ") != "rejected rejected rejected rejected" || requests.Load() > 0 {
		t.Fatalf("attempts: %v; the other site got %d requests", stopped, requests.Load())
	}
	faults := ""
	rig.Eventually(t, "the browser has named the policy", func() bool {
		faults += strings.Join(page.Faults(), "\n")
		return strings.Contains(faults, "img-src") && strings.Contains(faults, "script-src")
	})
}

func webOtherPagesCannotAct(t *testing.T, b browser.Browser) {
	g := rig.Start(t, free(newModel(t, obedient)))
	page := webOpen(t, b, g)
	key := browser.Eval[string](page, `localStorage.getItem("key")`)
	// What a page achieves with the browser's cookie, even when it is handed the key.
	reach := func(from *browser.Page) string {
		defer from.Faults()
		return browser.Eval[string](from, `Promise.allSettled([
			fetch(%[1]q + "/cli/v1/web/me", {credentials: "include", headers: {Authorization: "Bearer " + %[2]q}}).then(r => r.json()).then(me => me.name.length && "me"),
			new Promise((yes, no) => Object.assign(new WebSocket(%[1]q.replace("http", "ws") + "/cli/v1/ws", "bearer." + %[2]q), {onmessage: () => yes("socket"), onclose: no})),
			(async () => localStorage.getItem("key").length && "key")(),
		]).then(all => all.flatMap(one => one.value ?? []).join())`, g.URL, key)
	}
	if got := reach(page); got != "me,socket,key" {
		t.Fatalf("Claw's own page reaches %q", got)
	}
	rig.Must(t, os.Mkdir(filepath.Join(g.Workspace(), "site"), 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "site", "index.html"), []byte("<!doctype html>an app"), 0o600))
	app := regexp.MustCompile(`http://[^\s"]+`).FindString(g.Ask("tool app action=deploy path=site"))
	outside, _ := webOutsider(t)
	for address, shows := range map[string]string{app: "an app", outside: "another site", strings.Replace(outside, "127.0.0.1", "localhost", 1): "another site"} {
		other := page.Beside(address)
		other.Sees("body", shows)
		if got := reach(other); got != "" {
			t.Errorf("%s reaches %q", address, got)
		}
	}
	if kind := browser.Eval[string](page, `fetch("cli/v1/web/workspace?path=site/index.html", {headers: {Authorization: "Bearer " + %q}})
		.then(r => r.headers.get("Content-Type") + " " + r.headers.get("Content-Disposition"))`, key); kind != "application/octet-stream attachment; filename=index.html" {
		t.Fatalf("a page in the workspace is served as %q", kind)
	}
}
