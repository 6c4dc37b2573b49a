package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/client"
	"claw/internal/protocol"
)

// waPrefilled is what a phone has ready to send once it has opened a link to the account.
func waPrefilled(w waWorld, link string) string {
	w.t.Helper()
	query, ok := strings.CutPrefix(link, "https://wa.me/"+w.Account.Number+"?text=")
	text, err := url.PathUnescape(query)
	if !ok || err != nil || !strings.HasPrefix(text, "login ") {
		w.t.Fatalf("the link is %q", link)
	}
	return text
}

func TestWhatsAppLoginFromTheQRCodeToTheCredentials(t *testing.T) {
	for _, use := range []protocol.WhatsAppUse{protocol.WhatsAppBot, protocol.WhatsAppOwn} {
		t.Run(string(use), func(t *testing.T) {
			w := waStart(t, obedient)
			from, chat, name := w.member.Private(), w.member.Number, w.member.Number
			if w.Link(use); use == protocol.WhatsAppOwn {
				from, chat, name = w.Account.To(w.Account), w.Account.Number, "Alice"
			}
			laptop := t.TempDir()
			screen, finish := waRun(t, w.Gateway, []string{"CLAW_HOME=" + laptop, "CLAW_API_URL=" + w.Gateway.URL}, "Waiting for authentication...", "login", "--whatsapp")
			rig.Contains(t, screen, "Scan with WhatsApp to login:\n")
			login := waPrefilled(w, waScan(t, screen))

			w.Say(from, login)
			w.Say(from, yesTo(t, w.Expect(chat, "Confirm: /"+login+" confirm").Text))
			w.Expect(chat, "Signed in")
			rig.Contains(t, finish(), "✔ Login successful!")

			var credentials client.Credentials
			content, err := os.ReadFile(client.CredentialsPath(laptop))
			rig.Must(t, errors.Join(err, json.Unmarshal(content, &credentials)))
			if credentials.Provider != "whatsapp" {
				t.Fatalf("the provider is %q", credentials.Provider)
			}
			_, finish = waRun(t, w.Gateway, []string{"CLAW_HOME=" + laptop}, "user_id", "whoami")
			rig.Contains(t, finish(), name)

			w.Say(from, login)
			w.Expect(chat, "No login is waiting")
			w.quiet(0)
		})
	}
}

func TestWhatsAppLoginNeedsAPairedNumberTheSecretAndALiveCode(t *testing.T) {
	w := waBot(t, obedient)
	anyone, ctx := w.Gateway.Owner(), rig.Context(t)
	begin := func() (protocol.LoginTicket, string) {
		var started protocol.Envelope[protocol.LoginTicket]
		rig.Must(t, anyone.DoOpen(ctx, http.MethodPost, "/auth/login-code", protocol.LoginRequest{Channel: "whatsapp"}, &started))
		return started.Data, waPrefilled(w, started.Data.URL)
	}
	yields := func(code string) bool {
		var poll protocol.LoginPoll
		rig.Must(t, anyone.DoOpen(ctx, http.MethodGet, "/auth/poll?code="+code, nil, &poll))
		return poll.Tokens != nil
	}

	ticket, login := begin()
	w.Say(w.stranger.Private(), login)
	w.Say(w.stranger.Private(), "/"+login+" confirm")
	w.quiet(0)
	if yields(ticket.Secret) {
		t.Fatal("an unpaired number logged in")
	}
	w.ask(w.owner, yesTo(t, w.ask(w.owner, login).Text), "Signed in")
	if yields(ticket.ShortCode) || yields(strings.ReplaceAll(ticket.ShortCode, "-", "")) || !yields(ticket.Secret) || yields(ticket.Secret) {
		t.Fatal("tokens must come for the secret alone, and once")
	}

	ticket, login = begin()
	confirm := yesTo(t, w.ask(w.owner, login).Text)
	_, err := w.Gateway.DB().Exec(ctx, `UPDATE logins SET expires_at = expires_at - 301000`)
	rig.Must(t, err)
	if w.ask(w.owner, confirm, "No login is waiting"); yields(ticket.Secret) {
		t.Fatal("a code worked after five minutes")
	}
}

func TestWhatsAppLoginOnAGatewayWithoutItNamesTheOtherWays(t *testing.T) {
	t.Parallel()
	_, config := withTelegram(t, "cli")
	for config, want := range map[string][]string{
		config:             {"has no WhatsApp", "`claw login`", "`claw login --telegram`"},
		rig.WhatsAppConfig: {"cannot reach WhatsApp", "`claw login`"},
	} {
		result := rig.StartWhatsApp(t, config).Gateway.Run("", "login", "--whatsapp")
		if rig.Contains(t, result.Err, want...); result.Code == 0 {
			t.Fatalf("got %+v", result)
		}
	}
}
