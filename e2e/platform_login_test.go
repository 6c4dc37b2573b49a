package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/store"
)

func shortCodeIn(output string) string {
	return regexp.MustCompile(`[A-Z2-9]{4}-[A-Z2-9]{4}`).FindString(output)
}

// yesTo is the command with which a login's question says to confirm.
func yesTo(t *testing.T, question string) string {
	t.Helper()
	rig.Contains(t, question, "Confirm: /login ")
	return regexp.MustCompile(`/login \S+ confirm \w+`).FindString(question)
}

// loggedIn is a far terminal that the owner has signed in.
func loggedIn(t *testing.T, g *rig.Gateway) cliTerminal {
	far := farTerminal(t, g)
	login := far.start("login")
	code := shortCodeIn(login.until("Waiting for authentication..."))
	question := g.Ask("login " + strings.ToLower(code))
	rig.Contains(t, question, `Sign in "claw on `, "as Alice?", "/login "+code+" confirm")
	login.until("Confirm it in the chat")
	rig.Contains(t, g.Ask(strings.ToLower(yesTo(t, question))), "Signed in")
	login.until("✔ Login successful!")
	login.exits(0)
	return far
}

func (term cliTerminal) credentials() client.Credentials {
	return cliJSON[client.Credentials](term.t, cliFileText(term.t, client.CredentialsPath(term.home)))
}

func TestLoginSavesCredentialsAndLogoutRevokesThem(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	rig.Contains(t, farTerminal(t, g).exits(2, "whoami"), "Not authenticated")
	far := loggedIn(t, g)
	saved := far.credentials()
	info, err := os.Stat(client.CredentialsPath(far.home))
	rig.Must(t, err)
	if days := time.Until(saved.RefreshExpiresAt).Hours() / 24; info.Mode().Perm() != 0o600 || saved.SchemaVersion != 2 || saved.APIURL != g.URL || days < 29 || days > 30 {
		t.Fatalf("mode %v, credentials %+v", info.Mode(), saved)
	}
	rig.Contains(t, far.run("whoami"), `"user_id":"`+saved.UserID, `"display_name":"Alice"`, `"credits":10`, `"membership":"free"`, `"preferences":{`)
	if got := far.run("balance"); got != "Account Balance\n Credits: 10.00\n Membership: free\n" {
		t.Fatalf("got %q", got)
	}
	rig.Contains(t, far.say("hello"), "echo: hello")

	watch := far.start("activity", "watch")
	watch.until("replay_done")
	rig.Contains(t, far.run("logout"), `"revoked":true`)
	watch.until("signed out")
	watch.exits(1)
	rig.Contains(t, far.run("sessions"), `{"last_session_id":null,"sessions":[]}`)
	far.exits(2, "send", "hello")
	wantStatus(t, 401, "GET", g.URL+"/cli/v1/me", saved.AccessToken, "")
	wantStatus(t, 401, "POST", g.URL+"/cli/v1/auth/refresh", "", fmt.Sprintf(`{"refresh_token":%q}`, saved.RefreshToken))

	own := ownTerminal(t, g)
	local := own.credentials()
	own.run("logout")
	wantStatus(t, 401, "GET", g.URL+"/cli/v1/me", local.AccessToken, "")
	own.run("whoami") // the home still proves the owner
}

func TestLoginByTelegramDeepLink(t *testing.T) {
	t.Parallel()
	tg, telegram := withTelegram(t)
	g := rig.Start(t, free(newModel(t, obedient))+telegram)
	far := farTerminal(t, g)
	rig.Contains(t, far.exits(1, "login", "--whatsapp"), "no WhatsApp", "`claw login` or `claw login --telegram`")
	login := far.start("login", "--telegram")
	shown := login.until("Waiting for authentication...")
	code := shortCodeIn(shown)
	rig.Contains(t, shown, "Scan with Telegram to login:\n█", "https://t.me/", "?start="+code)

	const stranger = 7
	tg.Say(stranger, "/start")
	rig.Contains(t, heard(t, tg, stranger), "verify CODE")
	tg.Say(stranger, "/start "+code)
	rig.Contains(t, heard(t, tg, stranger), "Access denied")

	tg.Say(tgMember, "/start "+code)
	question, err := tg.Next(rig.Context(t), tgMember)
	rig.Must(t, err)
	rig.Must(t, tg.Press(tgMember, question, "Confirm"))
	login.until("Login successful")
	login.exits(0)
	rig.Contains(t, far.run("whoami"), `"rank":"member"`, `"channels":["api","telegram"]`)
	rig.Contains(t, far.credentials().Provider, "telegram")
}

// loginRoutes start a login and ask how it stands, as a stranger can.
func loginRoutes(t *testing.T, g *rig.Gateway) (begin func() protocol.LoginTicket, poll func(secret string) string) {
	begin = func() protocol.LoginTicket {
		return cliJSON[protocol.Envelope[protocol.LoginTicket]](t, wantStatus(t, 200, "POST", g.URL+"/cli/v1/auth/login-code", "", "{}")).Data
	}
	poll = func(secret string) string {
		return wantStatus(t, 200, "GET", g.URL+"/cli/v1/auth/poll?code="+secret, "", "")
	}
	return begin, poll
}

func TestLoginCodeWorksOnceAndYieldsNoTokenByItself(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	begin, poll := loginRoutes(t, g)
	ticket := begin()
	prepared := "/login " + ticket.ShortCode + " confirm" // by whoever started the login, for the user to paste
	rig.Contains(t, poll(ticket.Secret), `{"code":4013}`)
	rig.Contains(t, rig.Open(t, g.AddUser("Gus", chat.Guest).Client, nil).Ask(prepared), "security:login")
	for range 2 { // the question cannot be skipped, even by a client that repeats a message after losing its connection
		rig.Contains(t, g.Ask(prepared)+poll(ticket.Secret), "Send /login "+ticket.ShortCode, `{"code":4013}`)
	}
	confirm := yesTo(t, g.Ask("/login "+ticket.ShortCode))
	rig.Contains(t, g.Ask("/login "+ticket.ShortCode), "Confirm only if", confirm)
	for _, guess := range []string{"", " 0000"} {
		rig.Contains(t, g.Ask(prepared+guess)+poll(ticket.Secret), "PIN is missing or wrong", `{"code":4012}`)
	}
	rig.Contains(t, rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil).Ask(confirm), "No login is waiting")
	g.Ask(confirm)
	rig.Contains(t, poll(ticket.ShortCode), `{"code":4008}`)
	rig.Contains(t, poll(ticket.Secret), `{"code":0,"access_token":`)
	rig.Contains(t, poll(ticket.Secret), `{"code":4008}`)

	denied := farTerminal(t, g).start("login", "--json")
	g.Ask("/login " + shortCodeIn(denied.until("login_code")) + " deny")
	denied.until("denied")
	denied.exits(1)

	old := begin()
	_, err := g.DB().Exec(t.Context(), `UPDATE logins SET expires_at = 1`)
	rig.Must(t, err)
	rig.Contains(t, g.Ask("/login "+old.ShortCode), "No login is waiting")
	rig.Contains(t, poll(old.Secret), `{"code":4008}`)
}

func TestAFloodOfLoginsKeepsNobodyOutAndIsNotStored(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	begin, poll := loginRoutes(t, g)
	early := begin()
	for range 100 {
		begin()
	}
	if stored, err := store.One(g.DB().Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM logins`); stored != 60 {
		t.Fatalf("%d logins are stored, %v", stored, err)
	}
	rig.Contains(t, g.Ask("/login "+early.ShortCode), "at the address 127.0.0.1")

	far := farTerminal(t, g)
	login := far.start("login")
	code := rig.After(t, login.until("/login "), "/login ")
	question := g.Ask("login " + strings.ToLower(code))
	rig.Contains(t, question, "Claw does not know", "/login "+code+" confirm")
	login.until("Confirm it in the chat")
	g.Ask(yesTo(t, question))
	login.until("Login successful")
	login.exits(0)
	rig.Contains(t, far.run("whoami"), "Alice")
	rig.Contains(t, g.Ask("/login "+code), "No login is waiting")

	// A long code is as strict as a short one.
	ticket, denied := begin(), begin()
	prepared := "/login " + ticket.ShortCode + " confirm"
	rig.Contains(t, g.Ask(prepared)+g.Ask(prepared)+poll(ticket.Secret), "PIN is missing", `{"code":4013}`)
	confirm := yesTo(t, g.Ask("/login "+ticket.ShortCode))
	rig.Contains(t, g.Ask(prepared)+poll(ticket.Secret), "PIN is missing", `{"code":4012}`)
	rig.Lacks(t, g.Ask(confirm), "Signed in") // the code could be mistyped or late, for all that Claw knows
	rig.Lacks(t, poll(ticket.ShortCode)+poll(ticket.Secret+"A"), "access_token")
	for _, end := range []time.Duration{-time.Second, time.Hour} { // a client can make up a secret, but no longer life for it
		rig.Contains(t, poll(fmt.Sprint(time.Now().Add(end).Unix(), "-SECRET")), `{"code":4008}`)
	}
	rig.Contains(t, poll(ticket.Secret), "access_token")
	rig.Contains(t, poll(ticket.Secret), `{"code":4008}`)
	g.Ask("/login " + denied.ShortCode + " deny")
	rig.Contains(t, poll(denied.Secret)+g.Ask("/login "+denied.ShortCode), `{"code":4008}`, "No login is waiting")
}

func TestManyProcessesRotateTheTokensOnce(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	far := loggedIn(t, g)
	old := far.credentials()
	old.ExpiresAt = time.Now().Add(9 * time.Minute)
	rig.Must(t, old.Save(far.home))
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() {
			if result := far.pipe("", "whoami"); result.Code != 0 {
				t.Errorf("got %+v", result)
			}
		})
	}
	processes.Wait()
	if fresh := far.credentials(); fresh.AccessToken == old.AccessToken || fresh.RefreshToken == old.RefreshToken {
		t.Fatal("the tokens were not replaced")
	}
	issued, err := g.DB().Exec(t.Context(), `UPDATE tokens SET kind = kind WHERE kind = 'access' AND device_id IN (SELECT id FROM devices WHERE channel = 'api')`)
	if err != nil || issued != 2 {
		t.Fatalf("%d access tokens, %v", issued, err)
	}
}

func TestTokensFromTheEnvironmentNeedNoFileAndKeepWorking(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	saved := loggedIn(t, g).credentials()
	farTerminal(t, g, "CLAW_ACCESS_TOKEN="+saved.AccessToken).run("doctor")
	farTerminal(t, g, "CLAW_ACCESS_TOKEN=claw_old").exits(2, "whoami")
	job := farTerminal(t, g, "CLAW_ACCESS_TOKEN=claw_old", "CLAW_REFRESH_TOKEN="+saved.RefreshToken)
	job.run("whoami")
	_, err := g.DB().Exec(t.Context(), `DELETE FROM tokens WHERE expires_at < $1`, time.Now().Add(time.Hour).UnixMilli())
	rig.Must(t, err)
	job.run("whoami")
	if _, err := os.Stat(client.CredentialsPath(job.home)); err == nil {
		t.Fatal("the tokens were saved")
	}
	rig.Contains(t, job.run("logout"), `"revoked":true`)
	job.exits(2, "whoami")
}

func TestSavedTokensGoOnlyToTheGatewayThatIssuedThem(t *testing.T) {
	t.Parallel()
	g, other := rig.Start(t, ""), rig.Start(t, "")
	own := ownTerminal(t, g)
	own.env = []string{"CLAW_API_URL=" + other.URL}
	rig.Contains(t, own.exits(2, "whoami"), "the saved credentials are for "+g.URL)

	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	moved := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer moved.Close()
	far := farTerminal(t, g, "CLAW_API_URL="+moved.URL, "CLAW_ACCESS_TOKEN=claw_secret")
	if said := far.exits(1, "whoami") + far.exits(1, "send", "hello"); reached.Load() || strings.Count(said, elsewhere.URL) != 2 {
		t.Fatalf("the token followed a redirect: %v; %s", reached.Load(), said)
	}
}

func TestDoctorTellsTheCausesApart(t *testing.T) {
	t.Parallel()
	_, telegram := withTelegram(t)
	g := rig.Start(t, free(newModel(t, obedient))+telegram+fmt.Sprintf(
		"[providers.gone]\napi = \"openai\"\nmodel = \"m\"\nbase_url = \"http://127.0.0.1:%d/v1\"\n", rig.FreePort(t)))
	own := ownTerminal(t, g)
	var checks []string
	for _, line := range (rig.Result{Out: own.run("doctor")}).Events(t) {
		checks = append(checks, line["check"].(string))
	}
	if got := strings.Join(checks, " "); got != "credentials_file access_token_ttl refresh_token_ttl dns relay_health me ws_upgrade config sandbox provider provider channel summary" {
		t.Fatalf("got %s", got)
	}
	rig.Contains(t, own.run("doctor"), `"ok":true,"name":"main"`, `"ok":false,"name":"gone"`)

	farTerminal(t, g).exits(2, "doctor")
	farTerminal(t, g, "CLAW_ACCESS_TOKEN=claw_old").exits(2, "doctor")
	farTerminal(t, g, "CLAW_API_URL=http://not..a.name").exits(3, "doctor") // refused with no query sent
	rig.Must(t, os.Chmod(client.CredentialsPath(g.Home), 0o644))
	rig.Contains(t, own.exits(2, "doctor"), "credentials_perms")
	g.Stop()
	g.Configure("[limts]\n")
	rig.Contains(t, own.exits(4, "doctor"), `"check":"config","ok":false`, "not running")
}
