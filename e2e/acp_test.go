//go:build unix

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store/storetest"
)

// acpDrivers is the config of the stand-in agent: as the default driver "plain", and under the name of each of its quirks.
func acpDrivers(t *testing.T, settings string) string {
	config := "[acp]\ndefault = \"plain\"\n" + settings + "\n"
	for _, quirk := range []string{"plain", "older", "forgetful", "login", "mute", "noisy", "lingering"} {
		config += fmt.Sprintf("[acp.drivers.%s]\ncommand = [%q, %[1]q]\n", quirk, rig.Program(t, "acptest"))
	}
	return config
}

// A coder is the owner in one chat, with a folder for the agent.
type coder struct {
	*rig.Chat
	t       *testing.T
	gateway *rig.Gateway
	model   *modeltest.Server
	project string
}

func startCoding(t *testing.T, settings string, moreConfig ...string) *coder {
	t.Parallel()
	c := &coder{t: t, model: newModel(t, obedient), project: t.TempDir()}
	c.gateway = rig.New(t, free(c.model)+acpDrivers(t, settings)+strings.Join(moreConfig, "\n"))
	c.gateway.Env = append(c.gateway.Env, "ANTHROPIC_API_KEY=claws-own", "AGENT_KEY=the-agents")
	return c.at(c.gateway.Start(), "code")
}

// at is the same owner in a session at a gateway.
func (c coder) at(g *rig.Gateway, session string) *coder {
	c.Chat = rig.Open(c.t, g.Owner(), url.Values{"session_id": {session}})
	return &c
}

func (c *coder) want(message string, parts ...string) string {
	c.t.Helper()
	answer := c.Ask(message)
	rig.Contains(c.t, answer, parts...)
	return answer
}

// attach returns the session's id.
func (c *coder) attach(arguments string) string {
	c.t.Helper()
	return rig.After(c.t, c.want("/acp attach "+arguments+" --cwd "+c.project, "Attached to"), "Session: ")
}

// begin sends a message, and returns its id once the first of its answer has come.
func (c *coder) begin(message string) string {
	id := c.Send(message)
	c.Take(func(f protocol.Frame) bool { return f.ID == id && f.Type == protocol.Text })
	return id
}

// press answers the next question with a button, and returns the question.
func (c *coder) press(label string) string {
	c.t.Helper()
	question := c.Take(func(f protocol.Frame) bool { return len(f.Buttons) > 0 })
	i := slices.IndexFunc(question.Buttons, func(b chat.Button) bool { return b.Label == label })
	if i < 0 {
		c.t.Fatalf("no button %q in %+v", label, question)
	}
	c.Ask(question.Buttons[i].Command)
	return question.Message
}

// acpTelegram is the owner's end of a Telegram chat.
type acpTelegram struct{ tgBot }

func (b acpTelegram) Say(text string) { b.Server.Say(tgOwner, text) }
func (b acpTelegram) Hear() string    { return b.next(tgOwner).Text + "\n" }

// acpLocked reports whether a process holds a file's lock.
func acpLocked(t *testing.T, path string) bool {
	lock := flock.New(path)
	defer lock.Close()
	free, err := lock.TryLock()
	rig.Must(t, err)
	return !free
}

func TestACPAttachesSteersDetachesAndCloses(t *testing.T) {
	c := startCoding(t, "")
	for _, command := range []string{"/btw why?", "/acp btw why?", "/acp steer go", "/acp detach", "/acp close", "/acp cancel", "/acp mode plan", "/acp model list", "/acp"} {
		c.want(command, "No coding agent is attached", "/acp attach")
	}
	id := c.attach("")
	c.want("hello\n  there", "agent heard: hello\n  there")
	c.want("/acp status", "Session: "+id, "Driver: plain", "Folder: "+c.project, "Mode: build", "Model: auto", "State: idle")
	c.want("/status", "Attached: plain")
	c.want("/acp attach older", "/acp close first")

	c.want("/acp steer —stay-attached one", "agent heard: one")
	c.want("/acp steer --verbose is a\nflag", "agent heard: --verbose is a\nflag", "Detached")
	c.want("/acp status", "State: detached")
	c.want("/btw why?", "Attach first")
	c.want("hello", "echo: hello")
	rig.Contains(t, string(c.model.Requests()[0].Body), "told the coding agent plain", "agent heard: one")
	c.want("/acp steer --stay-attached two", "agent heard: two")
	c.want("three", "agent heard: three")
	c.want("/acp detach", "Detached")
	c.want("/acp attach", "Session: "+id)
	c.want("history", "one;", "two;three;")

	c.want("/acp close", "closed")
	if acpLocked(t, filepath.Join(c.project, id+".lock")) {
		t.Fatal("the agent still runs")
	}
	c.want("hello", "echo: hello")
	if c.attach("") == id {
		t.Fatal("the closed session came back")
	}
}

func TestACPChangesModesAndModelsInBothOfTheProtocolsWays(t *testing.T) {
	c := startCoding(t, "", fmt.Sprintf("[acp.drivers.Cursor]\ncommand = [%q]\nmodel = \"composer-2.5-fast\"\n[acp.drivers.grok]\ncommand = [%[1]q]\nmodel = \"retired\"", rig.Program(t, "acptest")))
	for _, driver := range []string{"plain", "older"} {
		c.attach(driver + " --mode PLAN")
		c.want("settings", "plan default[]")
		c.want("/acp mode agent", "Mode: build")
		c.want("/acp model Claude-4.6-opus-high-thinking", "Model: claude-4.6-opus-high-thinking")
		c.want("settings", "build claude-opus-4-6[thinking=true")
		c.want("/acp model list", "ACP Models\n* claude-4.6-opus-high-thinking\n  auto\n  composer-2.5-fast")
		c.want("/acp mode ask", "Mode: plan")
		c.want("/acp mode turbo", `no mode "turbo"`, "build, plan, yolo")
		c.want("/acp model composer", `no model "composer"`, "Did you mean", "/acp model list")
		c.want("/acp close", "closed")
	}
	c.attach("cursor")
	c.want("settings", "composer-2.5[fast=true]")
	c.want("/acp close", "closed")
	c.want("/acp attach grok", "Attached to grok", `The model was not changed: grok has no model "retired"`)
}

func TestACPPermissionIsPutToTheOwnerAndNeverAssumed(t *testing.T) {
	c := startCoding(t, "")
	c.attach("")
	id := c.Send("write yes.txt")
	rig.Contains(t, c.press("Allow once"), "plain asks for permission: edit Write yes.txt", "+ written")
	rig.Contains(t, c.Answer(id), "✓ edit `Write yes.txt`", "outcome: yes")

	id = c.Send("write no.txt")
	c.press("Deny")
	rig.Contains(t, c.Answer(id), "✗ edit `Write no.txt`", "outcome: no")

	id = c.Send("write cancelled.txt")
	question := c.Notice()
	c.want("/acp status", "State: running", "Doing: Write cancelled.txt", "Pending questions: 1")
	c.want("/acp cancel", "Cancelling")
	rig.Contains(t, c.Answer(id), "outcome: cancelled")
	c.want(question.Buttons[0].Command, "No such question")

	id = c.Send("execute make && rm -r build")
	rig.Contains(t, c.press("Deny"), "execute Build it\nmake && rm -r build")
	c.Answer(id)

	c.want(`send session/request_permission {"toolCall":{"title":"Run","rawInput":{"command":"`+strings.Repeat("x", 20_000)+`"}},"options":[{"optionId":"y","kind":"allow_once"}]}`, "cancelled")
	rig.Contains(t, c.Notice().Message, "Refused", "too long to be shown whole")
	if written, _ := filepath.Glob(filepath.Join(c.project, "*.txt")); len(written) != 1 || filepath.Base(written[0]) != "yes.txt" {
		t.Fatalf("written: %v", written)
	}
}

func TestACPAnswersCursorsAndGroksQuestions(t *testing.T) {
	c := startCoding(t, "")
	c.attach("")
	const cursors = `cursor/ask_question {"questions":[{"id":"q","prompt":"Which?","options":[{"id":"a","label":"Red"},{"id":"b","label":"Blue"}]}]}`
	for _, test := range []struct{ request, button, result string }{
		{cursors, "Blue", `{"outcome":{"answers":[{"questionId":"q","selectedOptionIds":["b"]}],"outcome":"answered"}}`},
		{cursors, "Deny", `{"outcome":{"outcome":"cancelled"}}`},
		{`cursor/create_plan {"plan":"Paint it"}`, "Approve", `{"outcome":{"outcome":"accepted"}}`},
		{`_x.ai/ask_user_question {"questions":[{"question":"Which?","options":[{"label":"Red"}]}]}`, "Red", `{"answers":{"Which?":["Red"]},"outcome":"accepted"}`},
		{`x.ai/exit_plan_mode {"planContent":"Paint it"}`, "Deny", `{"outcome":"cancelled"}`},
	} {
		id := c.Send("send " + test.request)
		c.press(test.button)
		rig.Contains(t, c.Answer(id), test.result)
	}
	rig.Contains(t, c.Notice().Message, "Paint it")

	const colours = `"options":[{"id":"r","label":"Red"},{"id":"g","label":"Green"},{"id":"b","label":"Blue"}]}]}`
	id := c.Send(`send cursor/ask_question {"questions":[{"id":"q","prompt":"Which?","allowMultiple":true,` + colours)
	rig.Contains(t, c.press("Blue"), "several")
	c.press("Red")
	rig.Contains(t, c.press("No more"), "Chosen so far: Blue, Red")
	rig.Contains(t, c.Answer(id), `"selectedOptionIds":["b","r"]`)
	id = c.Send(`send _x.ai/ask_user_question {"questions":[{"question":"Which?","multiSelect":true,` + colours)
	for _, colour := range []string{"Red", "Green", "Blue"} {
		c.press(colour)
	}
	rig.Contains(t, c.Answer(id), `{"Which?":["Red","Green","Blue"]}`)

	c.want(`send cursor/update_todos {"todos":[{"id":"1","content":"Sand","status":"pending"}]}`, "☐ Sand")
	c.want(`send cursor/update_todos {"merge":true,"todos":[{"id":"1","status":"completed"},{"id":"2","content":"Paint"}]}`, "Added to the plan")
	c.want("/acp status", "☑ Sand\n    ☐ Paint")
	c.want(`send fs/read_text_file {"path":"notes.txt"}`, "Method not found")
}

func TestACPSideQuestionInterruptsAndTheTaskGoesOn(t *testing.T) {
	c := startCoding(t, "")
	c.attach("")
	task := c.begin("/acp steer --stay-attached work hard")
	rig.Lacks(t, c.want("/btw which file?", "side question", "which file?"), "Working")
	rest := c.Answer(task)
	rig.Contains(t, rest, "side question.)\n\nagent heard", "go on with your task", "work hard")
	rig.Lacks(t, rest, "which file?")
	c.want("/acp btw and now?", "and now?")
	if history := c.Ask("history"); strings.Count(history, "The task was") != 1 {
		t.Fatalf("an idle agent was told to go on: %s", history)
	}
}

func TestACPTurnsEndWithCancelStopAndClose(t *testing.T) {
	c := startCoding(t, `silence = "50ms"`)
	id := c.attach("")
	c.want("/acp cancel", "not working")
	task := c.begin("work")
	rig.Contains(t, c.Notice().Message, "has said nothing", "/acp cancel")
	c.want("/acp cancel", "Cancelling")
	rig.Contains(t, c.Answer(task), "(Cancelled.)")

	task = c.begin("work")
	c.want("/stop", "Stopped")
	c.Answer(task)
	c.want("still there?", "agent heard: still there?")

	// It starts something that outlives its own turn, and then stops listening.
	child := filepath.Join(c.project, "child.lock")
	c.want("run "+rig.Need(t, "flock")+" child.lock sleep 600 >/dev/null 2>&1 &", "ran:")
	rig.Eventually(t, "the child runs", func() bool { return acpLocked(t, child) })
	task = c.begin("deaf")
	c.want("/acp close", "closed")
	rig.Contains(t, c.Answer(task), "The session was closed.")
	rig.Eventually(t, "all its processes are gone", func() bool {
		return !acpLocked(t, child) && !acpLocked(t, filepath.Join(c.project, id+".lock"))
	})
}

func TestACPAgentThatIgnoresACancelIsEnded(t *testing.T) {
	c := startCoding(t, "")
	c.attach("")
	other := c.at(c.gateway, "other")
	other.attach("")
	task, _ := c.begin("deaf"), other.begin("deaf")
	c.want("/acp cancel", "Cancelling")
	other.want("/btw still there?", "did not stop when it was asked to")
	rig.Contains(t, c.Answer(task), "did not stop when it was asked to", "The session is kept")
	c.want("history", "deaf;")
}

func TestACPCancelEndsAnAgentThatIsStillStarting(t *testing.T) {
	c := startCoding(t, "")
	task := c.Send("/acp attach mute")
	rig.Eventually(t, "the start is cancelled", func() bool { return strings.Contains(c.Ask("/acp cancel"), "Cancelling") })
	rig.Contains(t, c.Answer(task), "Cancelled.")
}

func TestACPAttachRightAfterCloseGetsAnAgentOfItsOwn(t *testing.T) {
	c := startCoding(t, "")
	old := c.attach("lingering")
	closing := c.Send("/acp close")
	rig.Eventually(t, "the session is forgotten", func() bool { return strings.Contains(c.Ask("/acp status"), "No coding agent") })
	if c.attach("plain") == old {
		t.Fatal("the closed session came back")
	}
	rig.Contains(t, c.Answer(closing), "closed")
	c.want("hello", "agent heard: hello")
}

func TestACPAgentThatExitsFailsItsTurnWithTheExitStatus(t *testing.T) {
	c := startCoding(t, "")
	c.attach("--mode plan --model composer-2.5-fast")
	c.want("die", "plain ended: exit status 3", "out of cheese", "your next message")
	rig.Lacks(t, c.want("/acp status", "State: stopped"), "running")
	rig.Lacks(t, c.want("settings", "plan composer-2.5[fast=true]"), "REPLAYED")
	c.want("fail", "plain refused: the quota is used up")
	c.want("die Half done.", "exit status 3", "It had got this far:\nHalf done.")

	c.want("/acp close", "closed")
	c.attach("forgetful")
	c.want("die", "exit status 3", "/acp attach starts a new session")
	c.want("hello", "cannot load the session", "/acp attach starts a new one")
	c.want("/acp attach", "Attached to forgetful", "This is a new one")
	c.want("hello", "agent heard: hello")
}

func TestACPSessionOutlivesAKillAndItsPromptIsNotSentAgain(t *testing.T) {
	c := startCoding(t, "")
	id := c.attach("--mode plan")
	task := c.begin("work once")
	c.gateway.Kill()
	rig.Eventually(t, "the agent has died with the gateway", func() bool { return !acpLocked(t, filepath.Join(c.project, id+".lock")) })
	c.gateway.Start()
	rig.Contains(t, c.Answer(task), "did not send it again")
	if history := c.Ask("history"); history != "history: work once;" {
		t.Fatal(history)
	}
	c.want("settings", "plan")
	c.want("/acp detach", "Detached")
	c.gateway.Stop()
	c.gateway.Start()
	c.want("/acp attach", "Session: "+id, "Mode: plan")
}

func TestACPSessionPassesToAnotherChatButNeverRunsTwice(t *testing.T) {
	c := startCoding(t, "")
	id, other := c.attach(""), c.at(c.gateway, "other")
	other.want("hello", "echo: hello")
	task := c.begin("work")
	other.want("/acp attach --session "+id, "still working")
	c.want("/acp cancel", "Cancelling")
	c.Answer(task)
	other.want("/acp attach --session "+id, "Attached", c.project)
	other.want("history", "work;")
	c.want("hello", "echo: hello")

	other.want("/acp close", "closed")
	c.attach("--session " + id)
	c.want("history", "work;")
}

func TestACPBadInputSaysWhatToDo(t *testing.T) {
	c := startCoding(t, "", fmt.Sprintf("[acp.drivers.gemini]\ncommand = [\"no-such-agent\"]\n[acp.drivers.keyed]\ncommand = [%q, \"login\"]\nauth = \"key\"", rig.Program(t, "acptest")))
	for arguments, parts := range map[string][]string{
		"attach gemini":                    {`"no-such-agent" is not installed`, "npm install -g @google/gemini-cli", "[acp.drivers.gemini].command"},
		"attach emacs":                     {`no driver "emacs"`, "claude, codex, cursor"},
		"attach login":                     {"login wants a login", "pass_env"},
		"attach --cwd /no/such place":      {"/no/such place is not a folder"},
		"attach --cwd " + c.gateway.Home:   {"among Claw's own files"},
		"attach --mode turbo":              {`no mode "turbo"`, "build, plan, yolo"},
		"attach --session lost":            {"cannot load the session lost", "leave out --session"},
		"attach forgetful --session other": {"it keeps none"},
		"attach --cwd":                     {"--cwd needs a value", "Usage: /acp"},
		"attach --folder x":                {"no flag --folder"},
		"attach plain older":               {`unexpected "older"`},
		"atach":                            {`"atach" is not one of attach`},
		"steer --stay-atached go":          {"no flag --stay-atached"},
		"steer":                            {"steer needs a message"},
		"mode":                             {"agent, plan or ask"},
	} {
		c.want("/acp "+arguments, parts...)
		c.want("/acp status", "No coding agent")
	}
	spaced := filepath.Join(c.project, "Bob’s new app")
	rig.Must(t, os.Mkdir(spaced, 0o700))
	for _, arguments := range []string{"keyed --cwd " + spaced + " --mode plan", "Plain —cwd “" + spaced + "” –mode=plan"} {
		c.want("/ACP Attach "+arguments, "Folder: "+spaced+"\n", "Mode: plan")
		c.want("/acp close", "closed")
	}
	c.want("/acp attach noisy", "Attached", "Folder: "+c.gateway.Workspace(), `ignores: "Welcome!"`)
	c.want("hello", "agent heard: hello")
}

func TestACPAgentThatHangsAtItsStartIsGivenUp(t *testing.T) {
	c := startCoding(t, `timeout = "200ms"`)
	c.want("/acp attach mute", "did not answer initialize within 200ms", "[acp].timeout")
	rig.Eventually(t, "what it printed is shown", func() bool { return strings.Contains(c.Ask("/acp attach mute"), "Press Enter") })
	c.want("hello", "echo: hello")
}

func TestACPAgentGetsNoneOfClawsSecrets(t *testing.T) {
	rig.Need(t, "bwrap")
	c := startCoding(t, "", "[acp.drivers.plain.env]\nCOLOUR = \"blue\"", fmt.Sprintf("[acp.drivers.keyed]\ncommand = [%q]\npass_env = [\"AGENT_KEY\"]", rig.Program(t, "acptest")))
	c.attach("")
	rig.Lacks(t, c.want(fmt.Sprintf("run env; cat %s/config.toml /proc/%d/environ", c.gateway.Home, c.gateway.Process().Pid), "COLOUR=blue", "No such file"), "claws-own", "the-agents", "stand-in-key")
	c.want("/acp close", "closed")
	c.attach("keyed")
	c.want("run env", "AGENT_KEY=the-agents")
}

func TestACPLinkInTheWorkspaceOpensNoneOfClawsFolders(t *testing.T) {
	rig.Need(t, "bwrap")
	c := startCoding(t, "")
	rig.Must(t, os.Mkdir(filepath.Join(c.gateway.Workspace(), "app"), 0o700))
	c.want("/acp attach --cwd app", "Attached")
	for name, refusal := range map[string]string{"app": "the sandbox keeps closed", "received": "No such file"} {
		c.want("die", "exit status 3")
		link, private := filepath.Join(c.gateway.Workspace(), name), filepath.Join(c.gateway.Home, "private")
		rig.Must(t, os.Rename(link, private))
		rig.Must(t, os.Symlink(private, link))
		rig.Must(t, os.WriteFile(filepath.Join(private, "key"), []byte("claws-own"), 0o600))
		rig.Lacks(t, c.want("run cat "+private+"/key "+link+"/key", refusal), "claws-own")
		rig.Must(t, os.Remove(link))
		rig.Must(t, os.Rename(private, link))
	}
}

func TestACPToolNeedsTheOwnersApproval(t *testing.T) {
	c := startCoding(t, "")
	attach := fmt.Sprintf(`call acp {"action":"attach","cwd":%q}`, c.project)
	id := c.Send(attach)
	rig.Contains(t, c.press("Deny"), c.project)
	rig.Contains(t, c.Answer(id), "the user said no")
	c.want(`call acp {"action":"status"}`, "No coding agent")

	id = c.Send(attach)
	c.press("Approve")
	rig.Contains(t, c.Answer(id), "result: Attached to plain")
	c.want("/acp detach", "Detached")
	id = c.Send(`call acp {"action":"steer","message":"tidy up"}`)
	rig.Contains(t, c.press("Approve"), "tidy up", c.project)
	rig.Contains(t, c.Answer(id), "result: agent heard: tidy up")
	c.want(`call acp {"action":"model","model":"list"}`, "* auto")
	c.want("tool acp action=mode mode=plan", "[OK] acp: Mode: plan")
	c.want(`call acp {"action":"close"}`, "closed")

	rig.Contains(t, rig.Open(t, c.gateway.AddUser("Bob", chat.Member).Client, nil).Ask("/acp attach"), "requires acp:control")
	if !slices.Contains(c.model.Requests()[0].Tools, "acp") {
		t.Fatal("the tool is not offered")
	}
}

func TestACPToolIsNotOfferedUntilConfigured(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	rig.Contains(t, g.Ask("/help"), "/acp attach", "/btw")
	if g.Ask("hello"); slices.Contains(model.Requests()[0].Tools, "acp") {
		t.Fatal("the tool is offered")
	}
}

func TestACPOnTelegramIsOneMessageATurnAndOnlyTheOwners(t *testing.T) {
	b := startTelegram(t, obedient, acpDrivers(t, ""))
	owner := acpTelegram{b}
	rig.Tell(t, owner, "/acp attach --cwd "+t.TempDir(), "Attached")
	owner.Say("busy 200")
	reply := b.expect(tgOwner, "Plan:", "☐ Read it all", "✓ read __0__.py", "and 50 more", "and 42 more", "All read.").Text
	if rig.Lacks(t, reply, "Hmm"); strings.Count(reply, "\n") > 20 {
		t.Fatalf("too long for a phone:\n%s", reply)
	}

	b.Post(tgOwner, tgOwner, tgFields{"caption": "see this", "document": b.Upload([]byte("the log's text"), tgFields{"file_name": "log.txt"})})
	path := strings.TrimSuffix(rig.After(t, b.expect(tgOwner, "agent heard: see this").Text, "Attached: "), "]")
	rig.Tell(t, owner, "run cat "+path, "the log's text")

	b.Post(tgGroup, tgOwner, tgFields{"text": "/acp@" + strings.TrimPrefix(tgMention, "@") + " attach"})
	b.expect(tgGroup, "private chats only")
	b.Say(tgMember, "hello")
	b.expect(tgMember, "echo: hello")
}

func TestACPSessionFollowsItsTurnsBetweenGateways(t *testing.T) {
	t.Parallel()
	gateways, _ := rig.Cluster(t, storetest.PostgresURL(t), 2, acpDrivers(t, ""))
	base := coder{t: t, project: t.TempDir()}
	first, second := base.at(gateways[0], "code"), base.at(gateways[1], "code")
	first.attach("")
	second.want("/acp mode plan", "Mode: plan")
	for i := range 3 { // the stand-in refuses a session that another process has
		first.want(fmt.Sprint("a", i), "agent heard")
		second.want(fmt.Sprint("b", i), "agent heard")
	}
	first.want("history", "a0;b0;a1;b1;a2;b2;")
	second.want("settings", "plan")

	task := first.begin("work")
	second.want("/acp status", "State: running")
	second.want("/btw how far?", "how far?")
	rig.Contains(t, first.Answer(task), "go on with your task")
	task = first.begin("work")
	second.want("/acp cancel", "Cancelling")
	rig.Contains(t, first.Answer(task), "Cancelled")
	second.want("/acp close", "closed")

	first.attach("forgetful")
	first.want("one", "agent heard")
	second.want("history", "one;")
	second.want("/acp close", "closed")

	first.attach("")
	first.want("before", "agent heard")
	first.Close()
	gateways[0].Kill()
	second.want("history", "before;")
}
