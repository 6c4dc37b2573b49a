package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"image/draw"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mau.fi/whatsmeow/types/events"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

// waRun starts claw and waits until it has printed something. finish wants it to succeed, and returns all that it printed.
func waRun(t *testing.T, g *rig.Gateway, env []string, until string, args ...string) (printed string, finish func() string) {
	t.Helper()
	var out rig.Output
	cmd := g.Command(rig.Context(t), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Concat(cmd.Env, env), &out, &out
	rig.Must(t, cmd.Start())
	rig.Eventually(t, "claw prints "+until, func() bool { return strings.Contains(out.String(), until) || strings.Contains(out.String(), "claw: ") })
	rig.Contains(t, out.String(), until)
	return out.String(), func() string {
		t.Helper()
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v:\n%s", err, out.String())
		}
		return out.String()
	}
}

// waScan reads the QR code in a terminal's text as a camera would.
func waScan(t *testing.T, screen string) string {
	t.Helper()
	const scale = 4
	photo := image.NewGray(image.Rect(0, 0, 120*scale, 2*scale*strings.Count(screen, "\n")))
	for row, line := range strings.Split(screen, "\n") {
		for column, r := range []rune(line) {
			for half, lit := range []string{"█▀", "█▄"} {
				if x, y := column*scale, (2*row+half)*scale; strings.ContainsRune(lit, r) {
					draw.Draw(photo, image.Rect(x, y, x+scale, y+scale), image.White, image.Point{}, draw.Src)
				}
			}
		}
	}
	var encoded bytes.Buffer
	rig.Must(t, png.Encode(&encoded, photo))
	path := filepath.Join(t.TempDir(), "screen.png")
	rig.Must(t, os.WriteFile(path, encoded.Bytes(), 0o600))
	read, err := exec.Command(rig.Need(t, "zbarimg"), "--quiet", "--raw", "--nodbus", path).Output()
	if err != nil {
		t.Fatalf("no QR code (%v) in:\n%s", err, screen)
	}
	return strings.TrimSpace(string(read))
}

func waStatus(t *testing.T, g *rig.Gateway, command string) (status protocol.WhatsApp) {
	t.Helper()
	result := g.Run("", "whatsapp", command)
	if err := json.Unmarshal([]byte(result.Out), &status); err != nil || result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	return status
}

func TestWhatsAppIsTurnedOnLinkedKeptAndUnlinkedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	w := rig.StartWhatsApp(t, free(newModel(t, obedient)))
	g, me := w.Gateway, w.Account
	if status := waStatus(t, g, "status"); status.State != protocol.WhatsAppOff || !strings.Contains(status.Problem, "[channels].active") {
		t.Fatalf("got %+v", status)
	}
	screen, finish := waRun(t, g, nil, "Waiting for the phone", "whatsapp", "link")
	rig.Must(t, w.Server.Link(me, waScan(t, screen)))
	rig.Contains(t, finish(), "✔ Linked +"+me.Number+" as your own number")

	g.Stop()
	g.Start()
	w.Say(me.To(me), "still there?")
	w.Expect(me.Number, "echo: still there?")
	keys := filepath.Join(g.Home, "whatsapp", "keys")
	if info, err := os.Stat(keys); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the keys' folder: %v, %v", info, err)
	}

	status := waStatus(t, g, "unlink")
	if _, err := os.Stat(keys); status.State != protocol.WhatsAppUnlinked || status.Problem != "" || w.State().Linked || !os.IsNotExist(err) {
		t.Fatalf("got %+v, %+v, %v", status, w.State(), err)
	}
	rig.Eventually(t, "the self-chat is no device", func() bool { return !strings.Contains(g.Ask("devices"), "whatsapp") })
	awaitAnswer(t, g, "status", "No WhatsApp account is linked") // the channel ends its connection first
	waNoCompanion(t, w)
	rig.Lacks(t, g.Log.String(), "linked_devices", "still there?")
}

func TestWhatsAppLinksByPairingCodeAndChangesItsUse(t *testing.T) {
	w := waStart(t, obedient)
	rig.Contains(t, w.Gateway.Run("", "whatsapp", "link", "--phone", "07700 900000").Err, "country code")
	screen, finish := waRun(t, w.Gateway, nil, "Waiting for the phone", "whatsapp", "link", "--phone", "+44 7700 900000")
	rig.Must(t, w.Server.Link(w.Account, rig.After(t, screen, "type: ")))
	rig.Contains(t, finish(), "as your own number", "--bot")

	rig.Contains(t, w.Gateway.Run("", "whatsapp", "link", "--bot").Out, "as Claw's number")
	w.Say(w.Account.To(w.Account), "no longer the owner")
	w.ask(w.owner, "hello", "echo: hello")
	rig.Contains(t, w.Gateway.Run("", "whatsapp", "link").Out, "as Claw's number")
	rig.Contains(t, w.Gateway.Run("", "whatsapp", "link", "--phone", "+447700900009").Err, "unlink")

	// The next number is not taken for a bot's just because the last one was.
	waStatus(t, w.Gateway, "unlink")
	w.Account = whatsapptest.Someone(9)
	w.Link("")
	w.Say(w.owner.Private(), "to a private number")
	w.quiet(1)
}

func TestWhatsAppRoutesAreTheOwnersAlone(t *testing.T) {
	w := waStart(t, obedient)
	member := w.Gateway.AddUser("Bob", chat.Member)
	for path, method := range map[string]string{"": http.MethodGet, "/link": http.MethodPost, "/unlink": http.MethodPost} {
		err := member.Do(rig.Context(t), method, "/whatsapp"+path, struct{}{}, nil)
		if problem, ok := errors.AsType[*protocol.Problem](err); !ok || problem.Status != http.StatusForbidden {
			t.Errorf("%s %s: %v", method, path, err)
		}
	}
	if attempts := len(w.State().PIDs); attempts > 0 {
		t.Fatalf("%d connections with nothing to link", attempts)
	}
}

func TestWhatsAppTellsTheOwnerWhyItStoppedAndStaysAway(t *testing.T) {
	for name, c := range map[string]struct {
		cause    func(*whatsapptest.Server)
		notice   string
		state    protocol.WhatsAppState
		attempts int // in all, the link itself included
	}{
		"logout":          {(*whatsapptest.Server).RemoveDevice, "logged Claw out", protocol.WhatsAppUnlinked, 1},
		"logout meantime": {func(s *whatsapptest.Server) { s.Refuse(events.ConnectFailureLoggedOut) }, "logged Claw out", protocol.WhatsAppUnlinked, 2},
		"replaced":        {(*whatsapptest.Server).Replace, "Another program", protocol.WhatsAppStopped, 1},
		"ban":             {func(s *whatsapptest.Server) { s.Refuse(events.ConnectFailureTempBanned) }, "banned", protocol.WhatsAppStopped, 2},
		"outdated":        {func(s *whatsapptest.Server) { s.Refuse(events.ConnectFailureClientOutdated) }, "newer", protocol.WhatsAppStopped, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := waBot(t, obedient)
			console := w.Gateway.Console()
			c.cause(w.Server)
			rig.Contains(t, console.Notice().Message, c.notice)
			status := w.Await(c.state)
			if name == "ban" {
				if time.Until(status.RetryAt) < 23*time.Hour {
					t.Fatalf("got %+v", status)
				}
				w.Gateway.Stop()
				w.Gateway.Start()
			}
			rig.Eventually(t, "the channel waits", func() bool { return strings.Contains(w.Gateway.Ask("status"), "waiting: "+status.Problem) })
			waNoCompanion(t, w.WhatsApp)
			if attempts := len(w.State().PIDs); attempts != c.attempts {
				t.Fatalf("it connected %d times", attempts)
			}

			w.Refuse(0)
			if c.state == protocol.WhatsAppUnlinked {
				w.Link("")
			} else {
				rig.Contains(t, w.Gateway.Run("", "whatsapp", "link").Out, "✔ Linked")
			}
			w.ask(w.owner, "back?", "echo: back?")
		})
	}
}

func TestWhatsAppSitsOutAnOutageAndUnlinksDuringOne(t *testing.T) {
	gate := make(chan struct{})
	w := waBot(t, func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "late", Gate: gate} })
	w.Say(w.owner.Private(), "take your time")
	rig.Eventually(t, "the turn runs", func() bool { return len(w.model.Requests()) == 1 })
	w.Offline(true)
	rig.Contains(t, w.Await(protocol.WhatsAppConnecting).Problem, "WhatsApp")
	close(gate)
	netAwaitEmpty(t, w.Gateway, "inbox")
	w.Offline(false)
	w.Expect(w.owner.Number, "late")
	w.quiet(1)

	w.Offline(true)
	rig.Contains(t, waStatus(t, w.Gateway, "unlink").Problem, "Remove Claw on the phone")
}

func TestWhatsAppSaysWhyLinkingFailed(t *testing.T) {
	w := waStart(t, obedient)
	fails := func(result rig.Result, cause string) {
		t.Helper()
		if rig.Contains(t, result.Err, cause); result.Code != 1 || waStatus(t, w.Gateway, "status").State != protocol.WhatsAppUnlinked {
			t.Fatalf("got %+v", result)
		}
	}
	w.Offline(true)
	fails(w.Gateway.Run("", "whatsapp", "link"), "cannot reach WhatsApp")
	w.Offline(false)
	w.Refuse(events.ConnectFailureClientOutdated)
	fails(w.Gateway.Run("", "whatsapp", "link"), "Install a newer one")
	w.Refuse(0)

	var out rig.Output
	link := w.Gateway.Command(rig.Context(t), "whatsapp", "link")
	link.Stdout, link.Stderr = &out, &out
	rig.Must(t, link.Start())
	rig.Eventually(t, "a QR code is shown", func() bool { return strings.Contains(out.String(), "Waiting") })
	w.Offline(true) // as WhatsApp does when its codes have run out
	_ = link.Wait()
	fails(rig.Result{Err: out.String(), Code: link.ProcessState.ExitCode()}, "did not confirm in time")
}
