package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
)

func a2aToolExamples() []example {
	result := func(action, fields string) string { return `result: {"action":"` + action + `",` + fields + `}` }
	snapshot := func(action, id, state string) string {
		return result(action, `"peer":"wsl","taskId":"`+id+`","snapshot":{"taskId":"<task>","peerId":"<wsl>",<text>"state":"`+state+`",<text>}`)
	}
	const summarized = `completed","resumable":false,"content":"echo: Summarize the latest logs.`
	examples := []example{
		{line: `{"action": "status"}`, shape: result("status", `"status":{"enabled":true,"activeTransport":"libp2p","lifecycleState":"running","ready":true,<text>"listenAddrs":[<text>"trustedPeers":1,<text>}`)},
		{line: `{"action": "pair"}`, shape: result("pair", `"pairing":{"peerId":"<word>","addrs":[<text>]},"payload":"claw1<word>"`)},
		{line: `{"action": "ping", "peer": "wsl"}`, shape: result("ping", `"peer":"wsl","result":{"peerId":"<wsl>","success":true,"latency":"<word>s","relayed":false,"message":"pong"}`)},
		{line: `{"action": "ping", "peer": "wsl", "timeoutSeconds": 50}`, shape: result("ping", `"peer":"wsl","result":{<text>"success":true,<text>}`)},
		{line: `{"action": "submit", "peer": "wsl", "message": "Summarize the latest logs."}`, shape: snapshot("submit", "<done=task>", summarized)},
		{line: `{"action": "resume", "peer": "wsl", "taskId": "<done>"}`, shape: snapshot("resume", "<done>", summarized)},
		{line: `{"action": "submit", "peer": "wsl", "message": "Which day? [INPUT_REQUIRED]"}`, shape: snapshot("submit", "<asking=task>", "input-required")},
	}
	const peer, asking, done = `{"peerId":"<wsl>","alias":"wsl",<text>}`, `{"taskId":"<asking>",<fields>}`, `{"taskId":"<done>",<fields>}`
	for filter, listed := range map[string]string{"all": peer, "connected": peer, "trusted": peer, "authorized": peer, "discovered": "", "relayed": "", "disconnected": ""} {
		examples = append(examples, example{
			line: fmt.Sprintf(`{"action": "peers", "filter": %q}`, filter), shape: result("peers", fmt.Sprintf(`"filter":%q,"peers":[%s]`, filter, listed)),
		})
	}
	for filter, listed := range map[string]string{"all": asking + "," + done, "outbound": asking + "," + done, "active": asking, "resumable": asking, "failed": "", "inbound": ""} {
		examples = append(examples, example{
			line:  fmt.Sprintf(`{"action": "tasks", "filter": %q, "peer": "wsl"}`, filter),
			shape: result("tasks", fmt.Sprintf(`"filter":%q,"peer":"wsl","tasks":[%s]`, filter, listed)),
		})
	}
	return append(examples, example{line: `{"action": "cancel", "peer": "wsl", "taskId": "<asking>"}`, shape: snapshot("cancel", "<asking>", "cancelled")})
}

func TestEachActionOfTheA2AToolAnswersTheOwnerInJSONAndNobodyElse(t *testing.T) {
	t.Parallel()
	s := newShowroom(t, onlyConsole)
	s.Start()
	s.furnish(startPeer(t))
	owner, member := rig.Open(t, s.Owner(), nil), rig.Open(t, s.AddUser("Bob", chat.Member).Client, nil)
	for _, e := range a2aToolExamples() {
		e.line = "call a2a " + e.line
		s.notes.walk(t, asking(t, owner.Ask), e)
		s.notes.walk(t, asking(t, member.Ask), example{line: e.line, shape: "result: Error: Access denied: requires a2a:use."})
	}
}

func messagingExamples() []example {
	answer := func(content string) string {
		return `{"event":"text","content":"` + content + `"}
{"event":"cost",<fields>}
{"event":"complete","success":true,"mode":"main","usage":{<fields>}}`
	}
	const session = `{"event":"session_created","session_id":"<session>"}` + "\n"
	return []example{
		{line: `claw send "hello"`, shape: `{"event":"session_created","session_id":"<session=uuid>"}` + "\n" + answer("echo: hello")},
		{line: `printf 'a brief\r\n' | claw send`, shape: session + answer("echo: a brief")},
		{line: `claw send "@alex weekend plans?"`, shape: session + answer("echo: @alex weekend plans?")},
		{line: `echo '{"action":"message","content":"hello"}' | claw-cli connect`, shape: session + `{"event":"ready"}` + "\n" + answer("echo: hello")},
		{line: `echo '{"action":"message","content":"hello"}' | claw --connect`, shape: session + `{"event":"ready"}` + "\n" + answer("echo: hello")},
		{
			line: `brief=$(claw send "draft a one-page brief on tariffs" \
				| jq -r 'select(.event=="text") | .content' | tr -d '\n')
				echo "Brief: $brief" >> notes.md; cat notes.md`,
			shape: "Brief: echo: draft a one-page brief on tariffs",
		},
		{line: "claw sessions", shape: `{"last_session_id":"<session>","sessions":[{"session_id":"<session>",<fields>}]}`},
		{line: "claw sessions --clear", shape: `{"cleared":true}`},
	}
}

func accountExamples() []example {
	const preferences = `{"model":%s,"language":null,"timezone":null,"city":null}`
	return []example{
		{line: "claw whoami", shape: `{"user_id":"<uuid>","display_name":"Alice","credits":<n>,"membership":"free",<text>"preferences":` + fmt.Sprintf(preferences, "null") + `,<fields>}`},
		{line: "claw balance", shape: "Account Balance\n Credits: <n>\n Membership: free"},
		{line: "claw storage", shape: `{"used_bytes":0,"limit_bytes":<n>,"file_count":0}`},
		{line: "claw roles", shape: `{"roles":[{<fields>},{"role_id":"<role=uuid>","name":"alex",<fields>}],"following":[]}`},
		{line: "claw schedules", shape: `{"items":[{<text>"0 9 * * *"<text>}]}`},
		{line: "claw tasks", shape: `{"items":[{"id":"1",<text>"action":"agent_task",<text>}],"has_more":false}`},
		{
			line:  "claw tasks --status running --action agent_task --tree --limit 100 --date-from 2026-04-01T00:00:00Z",
			shape: `{"items":[{"id":"1",<text>"status":"running",<text>}],"has_more":false}`,
		},
		{line: "claw model get", shape: fmt.Sprintf(preferences, "null")},
		{line: "claw model list", shape: `{"models":[{"name":"main",<fields>}]}`},
		{line: "claw model set model=main", shape: fmt.Sprintf(preferences, `"main"`)},
	}
}

func fileExamples() []example {
	return []example{
		{line: "echo sales > report.pdf; claw upload ./report.pdf --session-id abc", shape: `{"event":"uploaded","file_id":"<file=uuid>","filename":"report.pdf","size":6,<fields>}`},
		{line: "claw upload --url <site>/big.zip --filename big.zip", shape: `{"event":"uploaded","file_id":"<uuid>","filename":"big.zip","size":3,<fields>}`},
		{line: "claw download <file> -o ./local-name.pdf && cat local-name.pdf", shape: `{"event":"complete","path":"<word>/local-name.pdf","size":6}` + "\nsales"},
		{line: `claw files list --query "report" --page 1`, shape: `{"files":[{"file_id":"<file>",<fields>}],"has_more":false,"page":1,"page_size":20}`},
		{line: "claw files delete <file>", shape: `{<text>"deleted":true<text>}`},
		{line: "claw storage", shape: `{"used_bytes":3,"limit_bytes":<n>,"file_count":1}`},
	}
}

func activityExamples() []example {
	const work = `"id":"<work>",<text>"action":"aiwork_publish",<text>`
	const began, caughtUp, closed = `{"event":"connected"}`, "\n" + `{"event":"replay_done"}`, "\n" + `{"event":"closed",<fields>}`
	// As a user would, it ends the watch once the replay is done.
	watch := func(flags string) string {
		return `: > feed; claw activity watch ` + flags + ` > feed & until grep -q replay_done feed; do sleep 0.02; done; kill $!; wait $!; cat feed`
	}
	return []example{
		{line: "claw activity recent", shape: `{"items":[<text>` + work + `],"next_cursor":null}`},
		{line: "claw activity list --limit 20", shape: `{"items":[<text>` + work + `],"next_cursor":null}`},
		{line: `claw activity list --action aiwork_publish --query "report"`, shape: `{"items":[{` + work + `}],"next_cursor":null}`},
		{line: "claw activity get <work>", shape: `{` + work + `}`},
		{line: "claw activity by-role <role>", shape: `{"items":[{<text>"action":"role_publish",<text>}],"next_cursor":null}`},
		{line: watch(""), shape: began + caughtUp + closed},
		{line: watch("--topic <work>"), shape: began + caughtUp + closed},
		{line: watch("--include-replay"), shape: began + "<lines>\n" + `{"event":"activity","channel":"broadcast:public","replay":true,` + work + "}<lines>" + caughtUp + closed},
	}
}

// shell runs lines with sh, in a folder of their own, with `claw` and `claw-cli` on the PATH.
func shell(t *testing.T, g *rig.Gateway) func(line string) string {
	rig.Need(t, "jq")
	dir := t.TempDir()
	for _, name := range []string{"claw", "claw-cli"} {
		rig.Must(t, os.Symlink(rig.Program(t, "claw"), filepath.Join(dir, name)))
	}
	return func(line string) string {
		cmd := exec.CommandContext(rig.Context(t), "sh", "-c", `PATH="$PWD:$PATH"; `+line)
		cmd.Dir, cmd.Env = dir, g.Env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
}

// Logging in and out, and installing by npm, have tests of their own.
func TestEachCommandLineWorksAsTypedInAShell(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "zip") }))
	t.Cleanup(site.Close)
	model := newModel(t, obedient)
	g := rig.Start(t, model.Config("main", "openai")+"price_in = 0.1\nprice_out = 0.1\n"+fmt.Sprintf("[web]\nallow = [%q]\n", strings.TrimPrefix(site.URL, "http://")))
	notes := newNotebook()
	notes.values["site"] = site.URL
	notes.walk(t, asking(t, g.Ask), []example{
		{line: "tool role action=save name=alex instructions=Hike", shape: "[OK] <text>"},
		{line: "tool role action=publish name=alex", shape: "[OK] <text>"},
		{line: `tool activity action=publish title="Tariff report"`, shape: "[OK] activity: Published as <work=uuid>"},
		{line: `tool schedule action=create when="0 9 * * *" prompt=Summarise`, shape: "[OK] <text>"},
		{line: "tool task action=start prompt=hang", shape: "[OK] <text>"},
	}...)
	rig.Eventually(t, "the task runs", func() bool { return len(model.Requests()) > 0 })
	doctor := example{line: "claw doctor | jq -j '.check, \" \"'", shape: "credentials_file access_token_ttl refresh_token_ttl dns relay_health me ws_upgrade <text>summary "}
	for _, examples := range [][]example{messagingExamples(), accountExamples(), fileExamples(), activityExamples(), {doctor}} {
		notes.walk(t, asking(t, shell(t, g)), examples...)
	}
}
