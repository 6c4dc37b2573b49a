package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/store/storetest"
)

// An a2aAgent is a gateway with A2A on. Its model is obedient, except for "slowly":
// that makes it write a file, and answer "finished" once the test lets it.
type a2aAgent struct {
	*rig.Gateway
	t       *testing.T
	model   *modeltest.Server
	ask     func(string) string
	begun   atomic.Int32 // slow tasks that have been started from the beginning
	waiting chan struct{}
	finish  chan struct{}
}

func newA2AAgent(t *testing.T) *a2aAgent {
	rig.Program(t, "claw-p2p")
	a := &a2aAgent{t: t, waiting: make(chan struct{}, 100), finish: make(chan struct{})}
	a.ask = func(message string) string { return a.Ask(message) }
	a.model = newModel(t, func(r modeltest.Request) modeltest.Reply {
		if said(r) != "slowly" {
			return obedient(r)
		} else if len(r.LastResults()) == 0 {
			a.begun.Add(1)
			return modeltest.Use("write", `{"path":"work.txt","content":"done"}`)
		}
		a.waiting <- struct{}{}
		select {
		case <-a.finish:
		case <-r.Context.Done():
		}
		return modeltest.Text("finished")
	})
	return a
}

func a2aOnLoopback(t *testing.T) string {
	return fmt.Sprintf("[a2a]\nenabled = true\ndiscovery = false\nlisten = [\"/ip4/127.0.0.1/tcp/%d\", \"/ip4/127.0.0.1/udp/%[1]d/quic-v1\"]\n", rig.FreePort(t))
}

func startA2AAgent(t *testing.T, config string) *a2aAgent {
	a := newA2AAgent(t)
	a.Gateway = rig.Start(t, free(a.model)+a2aOnLoopback(t)+config)
	a.eventuallySays("/a2a status", "Listen: ")
	return a
}

// a2aPair starts two gateways that trust each other. The first knows the second as "wsl", and is "home" to it.
func a2aPair(t *testing.T) (home, wsl *a2aAgent) {
	home, wsl = startA2AAgent(t, ""), startA2AAgent(t, "")
	home.trust("wsl", wsl)
	wsl.trust("home", home)
	return home, wsl
}

func (a *a2aAgent) trust(alias string, other *a2aAgent) {
	a.t.Helper()
	a.says("/a2a trust "+alias+" "+a2aField(a.t, other.ask("/a2a pair"), "Payload"), "is trusted")
}

func (a *a2aAgent) says(command string, parts ...string) string {
	a.t.Helper()
	answer := a.ask(command)
	rig.Contains(a.t, answer, parts...)
	return answer
}

func (a *a2aAgent) eventuallySays(command, part string) (answer string) {
	a.t.Helper()
	rig.Eventually(a.t, command+" says "+part, func() bool {
		answer = a.ask(command)
		return strings.Contains(answer, part)
	})
	return answer
}

func (a *a2aAgent) awaitSlowTask() {
	a.t.Helper()
	select {
	case <-a.waiting:
	case <-rig.Context(a.t).Done():
		a.t.Fatal("the slow task never got to its last step")
	}
}

// slowTask starts a slow task on a peer, stops waiting for it, and returns its id.
func (a *a2aAgent) slowTask(alias string, on *a2aAgent) string {
	a.t.Helper()
	id := a2aField(a.t, a.says("/a2a submit "+alias+" --timeout 1 slowly", "Resumable: yes", "no answer within 1s"), "TaskID")
	a.eventuallySays("/a2a resume "+alias+" "+id+" --timeout 1", "State: running")
	on.awaitSlowTask()
	return id
}

func (a *a2aAgent) ranOnce() {
	a.t.Helper()
	if tasks := a.ask("/a2a tasks inbound"); a.begun.Load() != 1 || strings.Contains(tasks, "running") {
		a.t.Fatalf("the work was begun %d times:\n%s", a.begun.Load(), tasks)
	}
}

// tool has the model call the tool, and returns the JSON that it got.
func (a *a2aAgent) tool(arguments string, parts ...string) (result map[string]any) {
	a.t.Helper()
	answer := a.says("call a2a "+arguments, parts...)
	if err := json.Unmarshal([]byte(strings.TrimPrefix(answer, "result: ")), &result); err != nil {
		a.t.Fatalf("not JSON: %s", answer)
	}
	return result
}

func a2aField(t *testing.T, answer, label string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + label + `: (.*)$`).FindStringSubmatch(answer)
	if match == nil {
		t.Fatalf("no %s in:\n%s", label, answer)
	}
	return match[1]
}

func TestA2ACommandsAndToolBetweenTwoGateways(t *testing.T) {
	t.Parallel()
	home, wsl := a2aPair(t)
	id := a2aField(t, wsl.says("/a2a pair", "A2A Pairing Payload", "Addr: /ip4/127.0.0.1/tcp/", "/quic-v1/p2p/12D3"), "PeerID")
	home.says("/a2a", "A2A Status", "State: running", "1 trusted, 0 connected")
	home.says("/a2a peers list", "A2A Peers\nwsl - trusted-configured (user=a2a:wsl)")
	rig.Lacks(t, home.says("/a2a ping WSL", "A2A ping "+id+": pong ("), "relayed")
	home.says("/a2a peers connected", "wsl - connected-authorized")
	for _, filter := range []string{"discovered", "relayed", "disconnected"} {
		home.says("/a2a peers "+filter, "None.")
	}

	done := a2aField(t, home.says("/a2a submit wsl Summarize the current logs.",
		"A2A Task\nPeer: wsl\nTaskID: remote-", "State: completed\nResumable: no\nOutput: echo: Summarize the current logs."), "TaskID")
	if !regexp.MustCompile(`^remote-\d{8}T\d{15}$`).MatchString(done) {
		t.Errorf("the task's id is %s", done)
	}
	home.says("/a2a resume wsl "+done, "Output: echo: Summarize the current logs.")
	home.says("/a2a submit wsl /status", "Output: echo: /status")
	wsl.says("/a2a submit home and back", "Output: echo: and back")

	slow := home.slowTask("wsl", wsl)
	line := slow + " - running [outbound] peer=wsl resumable=yes"
	rig.Lacks(t, home.says("/a2a tasks active", "A2A Tasks\n"+line), done)
	home.says("/a2a tasks resumable peer wsl", line)
	home.says("/a2a tasks peer "+id, "[inbound] peer=wsl", "[outbound] peer=wsl")
	rig.Lacks(t, home.says("/a2a tasks inbound", "completed [inbound]"), "outbound")
	home.tool(`{"action":"tasks","filter":"active","peer":"wsl"}`, `"filter":"active","peer":"wsl"`, `"taskId":"`+slow+`"`, `"resumable":true`)
	home.says("/a2a cancel wsl "+slow, "State: cancelled")
	wsl.says("/a2a tasks inbound", "cancelled [inbound] peer=home resumable=no")
	home.says("/a2a tasks failed", "None.")

	home.tool(`{"action":"status"}`, `"action":"status"`, `"ready":true`, `"activeTransport":"libp2p"`, `"trustedPeers":1`, `"connectedPeers":1`)
	home.tool(`{"action":"peers","filter":"connected"}`, `"filter":"connected"`, `"peerId":"`+id+`","alias":"wsl"`)
	wsl.tool(`{"action":"pair"}`, `"pairing":{"peerId":"`+id, `"payload":"claw1`)
	home.tool(`{"action":"ping","peer":"wsl","timeoutSeconds":60}`, `"success":true`, `"relayed":false,"message":"pong"`)
	byTool := home.tool(`{"action":"submit","peer":"wsl","message":"Summarize the latest logs."}`, `"state":"completed"`)["taskId"]
	home.tool(fmt.Sprintf(`{"action":"resume","peer":"wsl","taskId":%q}`, byTool), `"content":"echo: Summarize the latest logs."`)
	home.tool(fmt.Sprintf(`{"action":"cancel","peer":"wsl","taskId":%q}`, home.slowTask("wsl", wsl)), `"state":"cancelled"`)
	home.says(`call a2a {"action":"trust","peer":"x","message":"y"}`, `action "trust" is not one of`)

	var listed struct {
		Peers []struct{ Alias, State string }
	}
	rig.Must(t, home.Owner().Do(t.Context(), http.MethodGet, "/a2a/peers?filter=trusted", nil, &listed))
	if len(listed.Peers) != 1 || listed.Peers[0].Alias != "wsl" {
		t.Errorf("the route lists %+v", listed)
	}

	wsl.Stop()
	home.eventuallySays("/a2a peers disconnected", "wsl - disconnected")
	home.says("/a2a ping wsl", "cannot reach wsl")
	rig.Lacks(t, home.Log.String()+wsl.Log.String(), "Summarize")
}

func TestA2ACallerThatStopsWaitingKeepsTheTaskAndResumeGetsItsResult(t *testing.T) {
	t.Parallel()
	for _, killed := range []string{"nobody", "caller", "peer"} {
		t.Run(killed+" is killed", func(t *testing.T) {
			t.Parallel()
			home, wsl := a2aPair(t)
			id := home.slowTask("wsl", wsl)
			if victim := map[string]*a2aAgent{"caller": home, "peer": wsl}[killed]; victim != nil {
				victim.Kill()
				victim.Start()
			}
			close(wsl.finish)
			home.eventuallySays("/a2a resume wsl "+id, "State: completed\nResumable: no\nOutput: finished")
			wsl.ranOnce()
			if tasks := wsl.ask("/a2a tasks"); strings.Count(tasks, "[inbound]") != 1 {
				t.Error(tasks)
			}
		})
	}
}

func TestA2ASubmitThatACrashCutsShortGoesOnByItself(t *testing.T) {
	t.Parallel()
	home, wsl := a2aPair(t)
	rig.Open(t, home.Owner(), nil).Send("/a2a submit wsl slowly")
	wsl.awaitSlowTask()
	home.Kill()
	home.Start()
	close(wsl.finish)
	if tasks := home.eventuallySays("/a2a tasks", "completed [outbound]"); strings.Count(tasks, "[outbound]") != 1 {
		t.Error(tasks)
	}
	wsl.ranOnce()
}

func TestA2ATaskForAPeerThatIsAwayIsSentByResume(t *testing.T) {
	t.Parallel()
	home, wsl := a2aPair(t)
	wsl.Stop()
	id := a2aField(t, home.says("/a2a submit wsl hello", "State: interrupted", "Error: cannot reach wsl"), "TaskID")
	unwanted := a2aField(t, home.ask("/a2a submit wsl never mind"), "TaskID")
	wsl.Start()
	home.eventuallySays("/a2a resume wsl "+id, "Output: echo: hello")
	home.says("/a2a cancel wsl "+unwanted, "State: cancelled")
	if requests := wsl.model.Requests(); len(requests) != 1 {
		t.Errorf("the peer's model was called %d times", len(requests))
	}
}

func TestA2AQuestionsFilesAndRights(t *testing.T) {
	t.Parallel()
	home, wsl := startA2AAgent(t, ""), startA2AAgent(t, "[security.allow]\n\"a2a:use\" = \"guest\"\n")
	home.trust("wsl", wsl)
	home.says("/a2a submit wsl hello", "State: failed", "not trusted there")
	home.says("/a2a ping wsl", "pong")
	wsl.says("/a2a peers discovered", " - discovered-untrusted")
	if len(wsl.model.Requests()) > 0 {
		t.Fatal("an untrusted peer reached the model")
	}
	wsl.trust("home", home)

	id := a2aField(t, home.says("/a2a submit wsl Which day? [INPUT_REQUIRED]", "State: input-required", "Output: echo: Which day?"), "TaskID")
	rig.Lacks(t, home.says("/a2a resume wsl "+id+" Monday", "TaskID: "+id, "State: completed", "Output: echo: Monday"), "Which day")
	rig.Lacks(t, home.says("/a2a resume wsl "+id+" And then?", "Output: echo: And then?"), id)
	if requests := wsl.model.Requests(); len(requests[len(requests)-1].Messages) != 5 {
		t.Errorf("the follow-up is not in the task's conversation: %+v", requests[len(requests)-1].Messages)
	}

	home.says(`/a2a submit wsl call write {"path":"x","content":"y"}`, "Access denied")
	home.says(`/a2a submit wsl call a2a {"action":"submit","peer":"home","message":"again"}`, "cannot use A2A itself")
	wsl.says("/a2a grant home owner", "a guest or a member")
	wsl.says("/a2a grant home member", "a member's rights")

	content := strings.Repeat("12345678", 12<<20/8) // too large for one event of a stream
	rig.Must(t, os.WriteFile(filepath.Join(home.Workspace(), "big.bin"), []byte(content), 0o600))
	home.says("/a2a submit wsl --file ../../claw.db look", "outside the workspace")
	home.says("/a2a submit wsl --file big.bin look", "State: completed")
	requests := wsl.model.Requests()
	there := regexp.MustCompile(`Attached: (\S+big\.bin)`).FindStringSubmatch(requests[len(requests)-1].LastUserText())[1]
	back := a2aField(t, home.says(`/a2a submit wsl call send_file {"path":"`+there+`"}`, "State: completed"), "File")
	if got, err := os.ReadFile(filepath.Join(home.Workspace(), back)); string(got) != content {
		t.Errorf("%d bytes came back: %v", len(got), err)
	}

	home.slowTask("wsl", wsl)
	wsl.says("/a2a untrust home", "no longer trusted")
	wsl.says("/a2a tasks active", "None.")
	home.says("/a2a submit wsl hello", "not trusted there")
}

func TestA2AStopCancelsTheTaskAtThePeer(t *testing.T) {
	t.Parallel()
	home, wsl := a2aPair(t)
	rig.Open(t, home.Owner(), nil).Send("/a2a submit wsl slowly")
	wsl.awaitSlowTask()
	home.ask("/stop")
	wsl.eventuallySays("/a2a tasks", "cancelled [inbound]")
	home.eventuallySays("/a2a tasks", "cancelled [outbound]")
}

func TestA2ABadInputAndMembersGetClearAnswers(t *testing.T) {
	t.Parallel()
	home, wsl := a2aPair(t)
	own, theirs := a2aField(t, home.ask("/a2a pair"), "Payload"), a2aField(t, wsl.ask("/a2a pair"), "Payload")
	for command, answer := range map[string]string{
		"trust x " + theirs[:len(theirs)-9]: "damaged or cut short",
		"trust x " + own:                    "own payload",
		"trust x " + theirs:                 "already trusted as wsl",
		"trust x ftp://127.0.0.1":           "starts with http",
		"trust x 127.0.0.1:1":               "not a peer id; give the payload",
		"trust x " + wsl.URL + "/a2a":       "no agent card at " + wsl.URL + "/a2a/.well-known/agent-card.json",
		"token a/b":                         "an alias is",
		"ping nobody":                       `unknown peer "nobody"; the trusted peers are: wsl`,
		"tasks peer nobody":                 "unknown peer",
		"peers nice":                        `unknown filter "nice"`,
		"tasks connected":                   `unknown filter "connected"`,
		"resume wsl remote-1":               `unknown task "remote-1"`,
		"cancel wsl remote-1":               `unknown task "remote-1"`,
		"submit wsl":                        "message is required",
		"submit wsl --timeout soon hi":      "number of seconds",
		"dance":                             `unknown subcommand "dance"`,
	} {
		home.says("/a2a "+command, answer)
	}

	member := home.AddUser("Bob", chat.Member)
	talk := rig.Open(t, member.Client, nil)
	for _, command := range []string{"", "status", "peers", "tasks", "pair", "ping wsl", "submit wsl hi", "resume wsl x", "cancel wsl x", "trust a b", "untrust wsl", "token x", "grant wsl member"} {
		rig.Contains(t, talk.Ask("/a2a "+command), "Access denied: requires a2a:")
	}
	rig.Contains(t, talk.Ask(`call a2a {"action":"status"}`), "Access denied")
	for _, route := range []string{"status", "peers", "tasks"} {
		rig.Contains(t, fmt.Sprint(member.Do(t.Context(), http.MethodGet, "/a2a/"+route, nil, new(any))), "Access denied")
	}
	if slices.Contains(home.model.Requests()[0].Tools, "a2a") {
		t.Error("a member's model is offered the tool")
	}
}

func TestA2AThatIsOffOrCannotStartSaysSo(t *testing.T) {
	t.Parallel()
	off := newA2AAgent(t)
	off.Gateway = rig.Start(t, free(off.model))
	off.says("/a2a status", "A2A is disabled")
	off.says(`call a2a {"action":"pair"}`, "A2A is disabled")
	if slices.Contains(off.model.Requests()[0].Tools, "a2a") {
		t.Error("the tool is offered while A2A is off")
	}

	same := a2aOnLoopback(t)
	first, second := newA2AAgent(t), newA2AAgent(t)
	first.Gateway = rig.Start(t, same)
	first.eventuallySays("/a2a status", "State: running")
	second.Gateway = rig.Start(t, same)
	rig.Contains(t, second.eventuallySays("/a2a pair", "A2A startup failed"), "address already in use")
	first.Kill() // its companion goes with it, and frees the port
	second.eventuallySays("/a2a status", "State: running")
}

func TestA2AWorksFromEitherOfTwoGatewaysOnOneDatabase(t *testing.T) {
	t.Parallel()
	database, files := storetest.PostgresURL(t), t.TempDir()
	one, two, wsl := newA2AAgent(t), newA2AAgent(t), startA2AAgent(t, "")
	config := free(one.model) + a2aOnLoopback(t) + fmt.Sprintf("[storage]\nfiles = %q\n", files)
	one.Gateway = rig.NewOn(t, database, config).Start()
	one.eventuallySays("/a2a status", "Listen: ")
	two.Gateway = rig.NewOn(t, database, config).Start()
	two.eventuallySays("/a2a status", "State: running")
	wsl.trust("home", two)
	two.trust("wsl", wsl)
	wsl.says("/a2a submit home to the leader", "Output: echo: to the leader")
	two.says("/a2a submit wsl from the other", "Output: echo: from the other")
	one.Stop()
	two.eventuallySays("/a2a status", "Listen: ")
	wsl.eventuallySays("/a2a submit home again", "Output: echo: again")
}
