package e2e

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/api"
	"claw/internal/app"
	"claw/internal/chat"
	"claw/internal/config"
)

// everyRoute starts a gateway with all that adds routes, and lists them.
func everyRoute(t *testing.T, model string) (*rig.Gateway, []api.Route) {
	settings := model + "[server]\nmetrics_token = \"scrape\"\n[a2a]\nenabled = true\ndiscovery = false\nlisten = [\"/ip4/127.0.0.1/tcp/0\"]\n"
	cfg, err := config.Load(rig.NewOn(t, "", settings).Home)
	rig.Must(t, err)
	twin, err := app.Open(t.Context(), cfg) // never run
	rig.Must(t, err)
	rig.Must(t, twin.Close())
	return rig.Start(t, settings), twin.Server.Routes()
}

// routeAt returns a route's method, and its path with an id for each wildcard.
func routeAt(route api.Route, id string) (method, path string) {
	method, path, ok := strings.Cut(strings.ReplaceAll(route.Pattern, "{$}", ""), " ")
	if !ok {
		method, path = http.MethodGet, method
	}
	return method, regexp.MustCompile(`\{.*?\}`).ReplaceAllLiteralString(path, id)
}

func TestEveryRouteNeedsATokenUnlessItIsListedAsOpen(t *testing.T) {
	t.Parallel()
	open := []string{
		"GET /health", "GET /health/ready",
		"GET /{$}", "GET /static/{name...}", "POST /cli/v1/web/sign-in",
		"POST /cli/v1/auth/login-code", "GET /cli/v1/auth/poll", "POST /cli/v1/auth/refresh",
		"GET /.well-known/agent-card.json",
		"GET /cli/v1/activities", "GET /cli/v1/activities/recent", "GET /cli/v1/activities/by-role/{actor_role_id}", "GET /cli/v1/activities/{id}",
		"GET /apps/{id}/{file...}",
	}
	g, routes := everyRoute(t, "")
	for _, route := range append(routes, api.Route{Pattern: "GET /cli/v1/no-such-route"}) {
		if slices.Contains(open, route.Pattern) {
			continue
		}
		method, path := routeAt(route, "1")
		for _, token := range []string{"", "claw_wrong"} {
			if status, _, body := callAPI(t, method, g.URL+path, token, "{}"); status != http.StatusUnauthorized {
				t.Errorf("%s with the token %q: %d %s", route.Pattern, token, status, body)
			}
		}
	}
}

func TestNoRouteReadsOrChangesAnotherUsersData(t *testing.T) {
	t.Parallel()
	g, routes := everyRoute(t, free(newModel(t, obedient)))
	ann, intruder := g.AddUser("Ann", chat.Member), g.AddUser("Bob", chat.Member)
	term := terminalOf(t, g, ann)
	term.say("zanzibar", "--session-id", "trip")
	term.say("tool role action=save name=guide instructions=zanzibar")
	term.say(`tool schedule action=create when="0 0 29 2 *" prompt=zanzibar`)
	term.run("upload", cliFile(t, t.TempDir(), "zanzibar.txt", "zanzibar"), "--session-id", "trip")
	term.say("tool task action=start prompt=zanzibar")
	rig.Eventually(t, "the task has ended", func() bool {
		return strings.Contains(term.run("tasks", "--status", "completed", "--action", "agent_task", "--tree", "--limit", "100", "--date-from", "2026-04-01T00:00:00Z"), "zanzibar")
	})
	_, err := g.DB().Exec(t.Context(), `UPDATE activities SET body = replace(body, 'Your workspace', 'zanzibar')`)
	rig.Must(t, err)

	views := []string{"/files", "/roles", "/tasks", "/schedules", "/activities?action=workspace_ready", "/sessions/trip/messages"}
	ids := []string{"trip", "1", ann.ID, "Ann", url.PathEscape(ann.ID + "/trip"), url.PathEscape("../" + ann.ID + "/uploads/zanzibar.txt")}
	for _, view := range views {
		body := wantStatus(t, 200, "GET", g.URL+"/cli/v1"+view, ann.Token, "")
		rig.Contains(t, body, "zanzibar")
		ids = append(ids, regexp.MustCompile(`[0-9a-f-]{36}`).FindAllString(body, -1)...)
	}

	for _, route := range routes {
		for _, id := range ids {
			method, path := routeAt(route, id)
			for _, query := range []string{"", "?visibility=private&user_id=" + ann.ID + "&session_id=" + id + "&path=" + id + "&parent_id=1"} {
				status, _, body := callAPI(t, method, g.URL+path+query, intruder.Token, "{}")
				if status >= 500 || status == http.StatusOK && (strings.Contains(body, "zanzibar") || method != http.MethodGet && strings.Contains(route.Pattern, "{")) {
					t.Errorf("%s %s: %d %s", method, path+query, status, body)
				}
			}
		}
	}
	bob := terminalOf(t, g, intruder)
	rig.Contains(t, bob.say("/status", "--session-id", "trip"), "Messages: 0")
	watch := bob.start("activity", "watch", "--include-replay")
	rig.Lacks(t, watch.until("replay_done"), "zanzibar")
	for _, view := range views {
		rig.Contains(t, wantStatus(t, 200, "GET", g.URL+"/cli/v1"+view, ann.Token, ""), "zanzibar")
	}
	rig.Contains(t, term.run("schedules"), "zanzibar")
}
