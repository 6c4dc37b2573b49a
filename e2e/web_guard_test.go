package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
)

func TestACookieIsGoodOnlyFromClawsOwnOrigin(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "[server]\npublic_url = \"https://claw.example\"\n")
	origin, secret, _ := strings.Cut(webLink(g), "/#link=")
	signIn := func(from string) webAnswer {
		return webRequest(t, "POST", g.URL+"/cli/v1/web/sign-in", fmt.Sprintf(`{"link":%q}`, secret), http.Header{"Origin": {from}})
	}
	if refused := signIn("https://elsewhere.example"); refused.status != http.StatusForbidden || origin != "https://claw.example" {
		t.Fatalf("the link leads to %s, and another site's sign-in gets %d", origin, refused.status)
	}
	signedIn := signIn(origin)
	cookie := signedIn.cookies[0]
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode {
		t.Fatalf("the cookie is %v", cookie)
	}

	otherPort := fmt.Sprint("http://127.0.0.1:", rig.FreePort(t))
	for name, c := range map[string]struct {
		header http.Header
		want   int
	}{
		"its own page":            {http.Header{"Origin": {g.URL}}, http.StatusOK},
		"behind the proxy":        {http.Header{"Origin": {origin}}, http.StatusOK},
		"another site":            {http.Header{"Origin": {"https://elsewhere.example"}}, http.StatusForbidden},
		"another port":            {http.Header{"Origin": {otherPort}}, http.StatusForbidden},
		"the proxy's other port":  {http.Header{"Origin": {origin + ":8443"}}, http.StatusForbidden},
		"a sandboxed app":         {http.Header{"Origin": {"null"}}, http.StatusForbidden},
		"a neighbour, no Origin":  {http.Header{"Sec-Fetch-Site": {"same-site"}}, http.StatusForbidden},
		"a foreign Host":          {http.Header{"Host": {"rebound.example"}, "Origin": {"http://rebound.example"}}, http.StatusMisdirectedRequest},
		"the cookie alone":        {http.Header{"Authorization": {""}}, http.StatusUnauthorized},
		"the cookie as its key":   {http.Header{"Authorization": {"Bearer page_" + cookie.Value}}, http.StatusUnauthorized},
		"the key alone":           {http.Header{"Cookie": {""}}, http.StatusUnauthorized},
		"the spent link as token": {http.Header{"Authorization": {"Bearer " + secret}}, http.StatusUnauthorized},
	} {
		header := signedIn.credentials(t)
		maps.Copy(header, c.header)
		plain := webRequest(t, "GET", g.URL+"/cli/v1/sessions", "", header)
		conn, upgrade, _ := websocket.Dial(rig.Context(t), g.URL+"/cli/v1/ws", &websocket.DialOptions{HTTPHeader: header, Host: header.Get("Host")}) //nolint:bodyclose // Dial does
		if conn != nil {
			upgrade.StatusCode = http.StatusOK
			_ = conn.CloseNow()
		}
		if plain.status != c.want || upgrade.StatusCode != c.want {
			t.Errorf("%s: a request gets %d and a socket %d, want %d", name, plain.status, upgrade.StatusCode, c.want)
		}
	}
}

func TestThePagesRoutesKeepToEachRank(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "private.txt"), []byte("secret"), 0o600))
	ownersFile := "../" + filepath.Base(g.Workspace()) + "/private.txt"
	users := []rig.User{{}, g.AddUser("Gus", chat.Guest), g.AddUser("Bob", chat.Member), g.AddUser("Alice", chat.Owner)}
	for route, want := range map[string][]int{ // for a stranger, a guest, a member and the owner
		"GET /usage":                        {401, 200, 200, 200},
		"GET /health":                       {401, 403, 200, 200},
		"GET /devices":                      {401, 403, 200, 200},
		"GET /skills":                       {401, 403, 200, 200},
		"GET /memory":                       {401, 403, 200, 200},
		"POST /memory":                      {401, 403, 400, 400},
		"POST /pair":                        {401, 403, 200, 200},
		"POST /invite":                      {401, 403, 403, 400},
		"POST /setup/model":                 {401, 403, 403, 400},
		"POST /setup/telegram":              {401, 403, 403, 400},
		"GET /workspace?path=private.txt":   {401, 403, 404, 200},
		"GET /workspace?path=" + ownersFile: {401, 403, 404, 404},
	} {
		method, path, _ := strings.Cut(route, " ")
		for rank, user := range users {
			if status, _, body := callAPI(t, method, g.URL+"/cli/v1/web"+path, user.Token, "{}"); status != want[rank] {
				t.Errorf("%s by a %s: %d %.200s, want %d", route, chat.Rank(rank), status, body, want[rank])
			}
		}
	}
}

func webGet[T any](t *testing.T, c *client.Client, format string, args ...any) (result T) {
	t.Helper()
	rig.Must(t, c.Do(rig.Context(t), http.MethodGet, fmt.Sprintf(format, args...), nil, &result))
	return result
}

func TestTranscriptPagesOfAnySizeMakeUpTheWhole(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	console := g.Console()
	for _, message := range []string{"a", `call write {"path":"a","content":"1"}`, `call read {"path":"missing"}`, "b", `call read {"path":"a"}`} {
		console.Ask(message)
	}
	read := func(limit int) (lines []string) {
		for before := ""; before != "0"; {
			page := webGet[protocol.Transcript](t, g.Owner(), "/sessions/console/messages?limit=%d&before=%s", limit, before)
			for _, m := range slices.Backward(page.Messages) {
				lines = slices.Insert(lines, 0, fmt.Sprintf("%s %s %+v", m.Role, m.Text, m.Calls))
			}
			before = fmt.Sprint(page.Before)
		}
		return lines
	}
	whole := read(1000)
	if rig.Contains(t, strings.Join(whole, "\n"), "Result:Wrote 1 byte to a Ended:true Failed:false", "Ended:true Failed:true"); len(whole) != 13 {
		t.Fatalf("the transcript is %q", whole)
	}
	for limit := 1; limit <= 17; limit++ {
		if paged := read(limit); !slices.Equal(paged, whole) {
			t.Fatalf("pages of %d give %q, want %q", limit, paged, whole)
		}
	}

	member := g.AddUser("Bob", chat.Member)
	rig.Open(t, member.Client, url.Values{"session_id": {"console"}}).Ask("mine")
	for user, want := range map[*client.Client]string{g.Owner(): "a", member.Client: "mine"} {
		list := webGet[protocol.Sessions](t, user, "/sessions?q=ECHO").Sessions
		first := webGet[protocol.Transcript](t, user, "/sessions/console/messages").Messages[0]
		if len(list) != 1 || list[0].Title != want || list[0].Match != "echo: "+want || first.Text != want {
			t.Errorf("want only %q, got %+v and %+v", want, list, first)
		}
	}
}

// webSignIn signs in as the owner's browser does, and returns what its requests then carry.
func webSignIn(t *testing.T, g *rig.Gateway) http.Header {
	t.Helper()
	_, secret, _ := strings.Cut(webLink(g), "#link=")
	return webRequest(t, "POST", g.URL+"/cli/v1/web/sign-in", fmt.Sprintf(`{"link":%q}`, secret), http.Header{}).credentials(t)
}

// credentials are the cookie and the key that answer a sign-in.
func (a webAnswer) credentials(t *testing.T) http.Header {
	key := cliJSON[struct{ Key string }](t, a.body).Key
	return http.Header{"Cookie": {a.cookies[0].Name + "=" + a.cookies[0].Value}, "Authorization": {"Bearer " + key}}
}

// webDial opens a chat socket, and reads its greeting.
func webDial(t *testing.T, g *rig.Gateway, query string, header http.Header) *websocket.Conn {
	t.Helper()
	conn, _, err := websocket.Dial(rig.Context(t), g.URL+"/cli/v1/ws?"+query, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial does
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	_, _, err = conn.Read(rig.Context(t))
	rig.Must(t, err)
	return conn
}

func TestASocketThatHasNotSpokenEndsWithItsDevice(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	for _, query := range []string{"", "console", "follow"} {
		header := webSignIn(t, g)
		conn := webDial(t, g, query, header)
		webRequest(t, "POST", g.URL+"/cli/v1/auth/logout", "", header)
		_ = conn.Write(rig.Context(t), websocket.MessageText, []byte(`{"action":"message","content":"/invite Eve"}`))
		if _, frame, err := conn.Read(rig.Context(t)); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
			t.Errorf("after signing out, a socket with the query %q gets %s, %v", query, frame, err)
		}
	}
}

func TestSetUpNeverMixesItsAnswersWithAProviderOfTheFile(t *testing.T) {
	t.Parallel()
	old, other := newModel(t, obedient), newModel(t, obedient)
	g := rig.Start(t, "[providers.default]\napi = \"openai\"\nmodel = \"main\"\napi_key = \"the-files-key\"\nbase_url = \""+old.BaseURL("openai")+"\"\n")
	form := map[string]string{"api": "openai", "model": "main", "url": other.BaseURL("openai"), "key": "stand-in-key"}
	err := g.Owner().Do(rig.Context(t), http.MethodPost, "/web/setup/model", form, new(any))
	rig.Contains(t, fmt.Sprint(err), "config.toml", "providers.default")
	if saved, err := os.ReadFile(filepath.Join(g.Home, "setup.toml")); err == nil {
		t.Fatalf("set-up saved %s", saved)
	}
}

func TestAMemberChangesNothingOfAnothers(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	g.Ask(`tool memory action=save text="a secret note"`)
	webSignIn(t, g)
	type row struct {
		ID          any
		Label, Text string
	}
	read := func() []row {
		return append(webGet[[]row](t, g.Owner(), "/web/devices"), webGet[[]row](t, g.Owner(), "/web/memory")...)
	}
	before, member := read(), g.AddUser("Bob", chat.Member)
	rig.Contains(t, fmt.Sprint(before), "Browser", "a secret note")
	for _, r := range before {
		for _, route := range []string{"PUT /web/devices/", "DELETE /web/devices/", "DELETE /web/memory/"} {
			method, path, _ := strings.Cut(route, " ")
			if err := member.Do(rig.Context(t), method, fmt.Sprint(path, r.ID), row{Label: "mine"}, new(any)); err == nil {
				t.Errorf("a member may %s%v", route, r.ID)
			}
		}
	}
	if after := read(); !slices.Equal(after, before) {
		t.Fatalf("%v became %v", before, after)
	}
}

func TestSigningOutStopsWhatABrowserBeganInTheTerminalsConversation(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	header := webSignIn(t, g)
	conn := webDial(t, g, "console", header)
	rig.Must(t, conn.Write(rig.Context(t), websocket.MessageText, []byte(`{"action":"message","content":"hang"}`)))
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	webRequest(t, "POST", g.URL+"/cli/v1/auth/logout", "", header)
	rig.Contains(t, g.Console().Ask("hello"), "hello")
}
