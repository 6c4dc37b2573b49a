package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"claw/e2e/browser"
	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
)

// webShoot wants what a page shows to fit a phone and a desktop. With CLAW_TEST_SCREENSHOTS set to a folder, it saves pictures there.
func webShoot(t *testing.T, page *browser.Page, name string) {
	t.Helper()
	folder := os.Getenv("CLAW_TEST_SCREENSHOTS")
	for _, size := range [][2]int64{{360, 740}, {1200, 800}} {
		for _, dark := range []bool{true, false} {
			if dark && folder == "" {
				continue
			}
			page.Resize(size[0], size[1], dark)
			page.Until(`innerWidth === %d`, size[0])
			if wide := browser.Eval[string](page, `[...document.querySelectorAll("html, .page, .scroller, .card, dialog")]
				.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.className || e.tagName).join()`); wide != "" {
				t.Errorf("%s overflows at %d pixels: %s", name, size[0], wide)
			}
			if folder != "" {
				rig.Must(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-dark-%t.png", name, size[0], dark)), page.Screenshot(), 0o600))
			}
		}
	}
	if nameless := browser.Eval[string](page, `[...document.querySelectorAll("button, a, input, select, textarea")]
		.filter(e => e.checkVisibility() && !(e.ariaLabel || e.innerText.trim() || e.labels?.length)).map(e => e.outerHTML).join()`); nameless != "" {
		t.Errorf("%s has controls that a screen reader cannot name: %s", name, nameless)
	}
}

func webSetUp(t *testing.T, b browser.Browser) {
	model, tg := modeltest.New(t, modeltest.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Text("Here I am.") })), telegramtest.New()
	t.Cleanup(tg.Close)
	wa := rig.StartWhatsApp(t, fmt.Sprintf("[channels.telegram]\napi_url = %q\npace = false\n[channels.whatsapp]\npace = false\n", tg.URL))
	page := webOpen(t, b, wa.Gateway)
	page.Sees(".banner", "no model")
	webShoot(t, page, "welcome")
	page.Press("Choose one")
	page.Sees(".page", "Whose number")
	webShoot(t, page, "setup")

	page.Until(`(s => (s.value = "openai", s.dispatchEvent(new Event("change"))))(document.querySelector("[name=api]"))`)
	page.Type("[name=url]", model.BaseURL("openai")+"/")
	page.Type("[name=model]", "main")
	page.Type("[name=key]", "wrong")
	page.Press("Test and save")
	page.Sees(".problem", "the API key was refused")
	if _, err := os.Stat(filepath.Join(wa.Gateway.Home, "setup.toml")); err == nil {
		t.Fatal("a model that failed its test was saved")
	}
	page.Type("[name=key]", " stand-in-key ")
	page.Press("Test and save")
	page.Sees(".page", "The model answered")

	page.Type("[name=token]", "123:wrong")
	page.Press("Connect")
	page.Sees("[aria-label=Telegram] .problem", "token")
	page.Type("[name=token]", "Use this token to access the HTTP API: "+telegramtest.Token+" Keep it secure")
	page.Press("Connect")
	page.Sees(".secret", "verify ")
	tg.Say(4242, page.Text(".secret"))
	rig.Contains(t, heard(t, tg, 4242), "aired")
	tg.Say(4242, "hello")
	rig.Contains(t, heard(t, tg, 4242), "Here I am.")

	page.Press("Link")
	page.Until(`(document.querySelector(".qr").scrollIntoView({block: "center"}), true)`)
	picture := filepath.Join(t.TempDir(), "page.png")
	rig.Must(t, os.WriteFile(picture, page.Screenshot(), 0o600))
	scanned, err := exec.Command(rig.Need(t, "zbarimg"), "--quiet", "--raw", "--nodbus", picture).Output()
	rig.Must(t, err)
	rig.Must(t, wa.Server.Link(wa.Account, strings.TrimSpace(string(scanned))))
	page.Sees("[aria-label=WhatsApp]", "connected", wa.Account.Number)
	webShoot(t, page, "setup-done")

	page.Press("Start chatting")
	page.Say("hello")
	webShows(t, page, "hello", "Here I am.")
}

const webSample = "**Logs** take most of it, and nothing rotates them.\n\n" +
	"| Folder | Size | Safe to trim |\n|---|--:|---|\n| `/var/log` | 41 GB | yes |\n| `/srv/photos` | 18 GB | no |\n| `/var/cache` | 6 GB | yes |\n\n" +
	"This keeps two weeks of logs and frees about 39 GB:\n\n```sh\nsudo journalctl --vacuum-time=14d\nsudo apt-get clean\n```\n\n" +
	"Shall I check again every Monday and tell you if the disk passes 80%?"

func webViews(t *testing.T, b browser.Browser) {
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		switch fresh := len(r.LastResults()) == 0; said(r) {
		case "Why is the server's disk so full?":
			if fresh {
				return modeltest.Use("read", `{"path":"disk-report.txt"}`)
			}
			return modeltest.Text(webSample)
		case "Plan a weekend in Lisbon":
			if fresh {
				return modeltest.Use("task", `{"action":"start","prompt":"Compare three hotels near Alfama"}`)
			}
		}
		return obedient(r)
	})
	_, telegram := withTelegram(t)
	g := rig.Start(t, model.Config("main", "openai")+"price_in = 3.0\nprice_out = 15.0\n"+telegram+"[a2a]\nenabled = true\ndiscovery = false\nlisten = []\n")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "disk-report.txt"), []byte("41G /var/log\n18G /srv/photos\n6G /var/cache\n"), 0o600))
	for i, message := range []string{"Draft a reply to the landlord", "What did we decide about the boiler?", "Three ideas for Sunday's dinner"} {
		g.Run("", "send", "--session-id", fmt.Sprint(i), message)
	}
	for _, command := range []string{
		`tool memory action=save text="Prefers trains to planes"`, `tool schedule action=create when="0 8 1 1 *" prompt="Wish me a happy new year"`,
		`tool task action=start prompt="Plan a weekend in Lisbon"`, `tool activity action=publish title="Notes on sourdough" text="Feed it **twice** a day."`,
		`tool send_file path=disk-report.txt`,
	} {
		rig.Contains(t, g.Ask(command), "[OK]")
	}
	rig.Contains(t, g.Ask("/a2a trust office "+g.URL), "office")
	db := g.DB()
	for back := 1; back < 25; back++ {
		_, err := db.Exec(t.Context(), `INSERT INTO spend SELECT id, $1, 'earlier', 'chat', FALSE, 9, 0, 0, 0, 0, $2, 0 FROM users WHERE rank = 3`,
			time.Now().In(rig.Zone()).AddDate(0, 0, -back).Format(time.DateOnly), int64(chat.Dollar)*int64(back*back%7))
		rig.Must(t, err)
	}

	signedOut := b.Open(t, g.URL)
	signedOut.Sees(".signin", "Sign in")
	webShoot(t, signedOut, "signin")
	page := webOpen(t, b, g)
	page.Say("Why is the server's disk so full?")
	page.Sees(".answer td", "41 GB")
	page.Sees(".answer", "passes 80%?")
	page.Sees(".status", "main", "% of context", "of $10.00")
	webShoot(t, page, "chat")
	for view, texts := range map[string][]string{
		"Activity": {"Notes on sourdough", "Feed it twice a day."}, "Usage": {"Daily cap, $10.00", "earlier", "216 calls", "$49.00"},
		"Schedules": {"Wish me a happy new year", "0 8 1 1 *"}, "Tasks": {"Plan a weekend in Lisbon", "Compare three hotels", "completed"},
		"Files": {"disk-report.txt", "of 1 GB used"}, "Memory": {"Prefers trains to planes"}, "Skills": {"bundled"}, "Devices": {"Chrome on Linux"},
		"Peers": {"office"}, "Health": {"healthy", "telegram"},
	} {
		page.Press(view)
		page.Sees(".page", texts...)
		webShoot(t, page, strings.ToLower(view))
	}

	page.Resize(360, 740, false)
	page.Press("Menu")
	page.Until(`document.querySelector("main").inert && document.getAnimations().length === 0`)
	webShoot(t, page, "menu")
	page.Until(`!document.querySelector("main").inert`) // the window has grown too wide for a drawer
	page.Resize(360, 740, false)
	for _, view := range [][3]string{{"Schedules", "Delete", "Nothing is scheduled"}, {"Files", "Delete", "No files"}, {"Memory", "Forget", "Nothing here"}} {
		page.Press("Menu")
		page.Press(view[0])
		page.Sees("main h1", view[0])
		page.Press(view[1])
		page.Press(view[1])
		page.Sees(".page", view[2])
	}
	page.Press("Add a note")
	webShoot(t, page, "dialog")
	page.Type("dialog input", "Allergic to walnuts")
	page.Press("Save")
	page.Sees(".row", "Allergic to walnuts")
	page.Type(".page input", "landlord")
	page.Sees(".row", "Draft a reply to the landlord")
}
