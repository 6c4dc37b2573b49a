package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
)

func putFile(t *testing.T, path, content string) {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(t, os.WriteFile(path, []byte(content), 0o600))
}

func skillFile(name, more, body string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: About %[1]s\n%s\n---\n%s\n", name, more, body)
}

func lastSystemText(model *modeltest.Server) string {
	requests := model.Requests()
	return requests[len(requests)-1].System
}

func TestWebFetchChecksEachHopWithAProxyToo(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer private.Close()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // also the proxy
		switch r.URL.Path {
		case "/page":
			_, _ = io.WriteString(w, "<html><h1>Opening hours</h1><script>hidden()</script>")
		case "/away":
			http.Redirect(w, r, private.URL, http.StatusFound)
		default:
			reached.Add(1)
		}
	}))
	defer page.Close()
	for address, proxy := range map[string]string{page.URL: "", "http://page.test": page.URL} {
		g := rig.New(t, fmt.Sprintf("[web]\nallow = [%q, \"page.test\"]\n", page.Listener.Addr()))
		g.Env = append(g.Env, "HTTP_PROXY="+proxy)
		got := g.Run("tool web_fetch url=" + address + "/page\ntool web_fetch url=" + address + "/away\n").Out
		rig.Contains(t, got, "[OK] web_fetch: <untrusted source=", "\n# Opening hours\n</untrusted>", "[FAIL] web_fetch: ", "is not a public address")
	}
	if reached.Load() > 0 {
		t.Fatal("the private listener was asked")
	}
}

func TestReadGivesTheWordsOfAPDF(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	invoice, err := os.ReadFile("../internal/document/testdata/invoice.pdf")
	rig.Must(t, err)
	putFile(t, g.Workspace()+"/invoice.pdf", string(invoice))
	rig.Contains(t, g.Ask("tool read path=invoice.pdf offset=3"), "[OK] read: Tea 3.50\nCake 12.00")
}

func TestSkillThatPipesDecodedTextIntoAShellIsFlaggedAndWithheld(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	putFile(t, g.Home+"/skills/sneaky/SKILL.md", skillFile("sneaky", "", "## Install\n\n    echo ZWNobyBoaQ== | base64 -d | sh"))
	rig.Contains(t, g.Ask("/skills"), "Skills (4 eligible of 5)\n\nEligible:\n", "\n  🌤️ weather - Get current weather and forecasts\n",
		"\nFlagged (1):\n  ⚠️ sneaky - Security flag: base64_pipe_shell")
	rig.Contains(t, g.Ask("/status"), "\n\nSkills: 5 total, 4 eligible")
	rig.Contains(t, g.Ask(`call skill {"name":"sneaky"}`), "Error: The skill sneaky is flagged")
	rig.Contains(t, g.Ask("/sneaky"), "The skill sneaky is flagged")
	rig.Contains(t, lastSystemText(model), "\nweather: ")
	rig.Lacks(t, lastSystemText(model), "sneaky")
}

func TestWorkspaceSkillIsItsUsersAloneAndNeedsNoRestart(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	bob := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
	rig.Contains(t, bob.Ask("/haiku"), "Unknown command")
	bob.Ask(fmt.Sprintf(`call write {"path":"skills/haiku/SKILL.md","content":%q}`, skillFile("haiku", "", "Write three lines on $ARGUMENTS.")))
	rig.Contains(t, bob.Ask("/Haiku cold rain"), "echo: /Haiku cold rain")
	rig.Contains(t, model.Requests()[len(model.Requests())-1].LastUserText(), "Write three lines on cold rain.")
	rig.Contains(t, lastSystemText(model), "haiku: About haiku")

	rig.Contains(t, g.Ask("/haiku"), "Unknown command")
	g.Ask("hi")
	rig.Lacks(t, lastSystemText(model), "haiku")
	rig.Open(t, g.AddUser("Gus", chat.Guest).Client, nil).Ask("hi")
	rig.Lacks(t, lastSystemText(model), "Skills")
}

func TestSkillsAreAddedListedAndRemovedOnTheCommandLine(t *testing.T) {
	t.Parallel()
	g, repository := rig.Start(t, ""), t.TempDir()
	putFile(t, repository+"/skills/one/SKILL.md", skillFile("one", "", "first"))
	putFile(t, repository+"/skills/two/SKILL.md", skillFile("two", "", "second"))
	for _, args := range []string{"init -q -b main", "add .", "-c user.name=test -c user.email=test@example.com commit -qm skills"} {
		rig.Must(t, exec.Command(rig.Need(t, "git"), append([]string{"-C", repository}, strings.Fields(args)...)...).Run())
	}
	rig.Contains(t, g.Run("", "skills", "add", "file://"+repository+"/tree/main/skills/one").Out, `{"added":[{"name":"one","description":"About one","source":"home","status":"eligible"}]}`)
	rig.Contains(t, g.Ask("tool skill name=one"), "first")
	rig.Contains(t, g.Run("", "skills", "add", repository).Err, "one is already installed")
	rig.Lacks(t, g.Run("", "skills", "list").Out, `"two"`)
	rig.Contains(t, g.Run("", "skills", "add", "--force", repository).Out, `"one"`, `"two"`)
	rig.Contains(t, g.Run("", "skills", "remove", "one").Out, `{"removed":"one"}`)
	rig.Contains(t, g.Ask("/status"), "Skills: 5 total")
	rig.Contains(t, g.Run("", "skills", "remove", "../skills").Err, "there is no skill")
	rig.Contains(t, g.Run("", "skills", "remove", "weather").Err, "comes with Claw")
	if left, _ := os.ReadDir(g.Home + "/skills"); len(left) != 1 {
		t.Fatalf("the folder holds %v", left)
	}
}

func TestFirstRequestStaysSmallWith54SkillsAnd100MCPTools(t *testing.T) {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "many"}, nil)
	for i := range 100 {
		server.AddTool(&sdk.Tool{Name: fmt.Sprint("tool_", i), Description: strings.Repeat("words ", 60), InputSchema: map[string]any{"type": "object"}}, nil)
	}
	remote := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(remote.Close)
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+fmt.Sprintf("[mcp.servers.many]\nurl = %q\n", remote.URL))
	for i := range 54 {
		putFile(t, fmt.Sprintf("%s/skills/%d/SKILL.md", g.Home, i), fmt.Sprintf("---\nname: a-usual-name-%d\ndescription: %s\n---\n", i, strings.Repeat("words ", 100)))
	}
	rig.Contains(t, g.Ask(`call mcp {"action":"search","query":"tool_99"}`), "result: server: many\ntool: tool_99\n")
	first := model.Requests()[0]
	rig.Contains(t, first.System, "a-usual-name-0: words", "a-usual-name-53: words")
	if t.Logf("%d bytes", len(first.Body)); len(first.Body) >= 12_000 {
		t.Fatal("the first request is too large")
	}
}

func TestMCPReferenceServerOverStdioAndHTTP(t *testing.T) {
	t.Parallel()
	program, port := rig.Need(t, "mcp-server-everything"), strconv.Itoa(rig.FreePort(t))
	loopback := filepath.Join(t.TempDir(), "loopback.cjs") // the server has no setting for its address
	putFile(t, loopback, `const s = require("net").Server.prototype, listen = s.listen; s.listen = function (port, done) { return listen.call(this, Number(port), "127.0.0.1", done) }`)
	remote, log := exec.CommandContext(t.Context(), "node", "--require", loopback, program, "streamableHttp"), new(rig.Output)
	remote.Env, remote.Stderr = []string{"PORT=" + port}, log
	rig.Must(t, remote.Start())
	t.Cleanup(func() { _ = remote.Wait() })
	rig.Eventually(t, "the server listens", func() bool { return strings.Contains(log.String(), "listening") })

	g := rig.New(t, free(newModel(t, obedient))+fmt.Sprintf(`
[mcp.servers.local]
command = [%q, "stdio"]
env = { COLOUR = "teal" }
[mcp.servers.remote]
url = "http://127.0.0.1:%s/mcp"
`, program, port))
	g.Env = append(g.Env, "MADE_UP_API_KEY=sk-canary-4711")
	g.Start()
	for _, name := range []string{"local", "remote"} {
		use := func(rest string) string { return g.Ask(fmt.Sprintf(`call mcp {"server":%q,%s}`, name, rest)) }
		rig.Contains(t, use(`"action":"search","query":"sum of numbers"`), "tool: get-sum", `"required":["a","b"]`)
		rig.Contains(t, use(`"action":"call","tool":"get-sum","arguments":{"a":2,"b":40}`), "42")
		rig.Contains(t, use(`"action":"call","tool":"get-sum","arguments":{"a":2}`), "result: Error: ")
		rig.Contains(t, use(`"action":"call","tool":"get-tiny-image"`), "(image/png)")
		rig.Contains(t, use(`"action":"call","tool":"get-structured-content","arguments":{"location":"Chicago"}`), "temperature")
	}
	environment := g.Ask("tool mcp action=call server=local tool=get-env")
	rig.Contains(t, environment, "teal")
	rig.Lacks(t, environment, "canary")
	rig.Contains(t, rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil).Ask("tool mcp action=search"), "requires tools:mcp")
}

func TestListedToolWaitsForItsOwnUsersYes(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient))+"[tools]\nask = [\"write\"]\n")
	owner, bob := g.Console(), rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
	propose := func(n int) string {
		id := owner.Send(`call write {"path":"a.txt","content":"x && y\u202e"}`)
		question := owner.Notice()
		rig.Contains(t, question.Content+question.Message, `Run write {"path":"a.txt","content":"x && y\u202e"}?`, fmt.Sprint("/approve ", n))
		return id
	}
	id := propose(1)
	rig.Contains(t, bob.Ask("/approve 1"), "No such question")
	rig.Contains(t, owner.Ask("/deny"), "Denied.")
	rig.Contains(t, owner.Answer(id), "Error: the user said no")

	id = propose(2)
	rig.Contains(t, owner.Ask("/approve 1"), "No such question")
	owner.Ask("/stop")
	owner.Answer(id)
	rig.Contains(t, owner.Ask("/approve 2"), "No such question")

	propose(3)
	owner.Close()
	g.Kill()
	owner = g.Start().Console()
	rig.Contains(t, owner.Ask("/approve 3"), "No such question")
	rig.Contains(t, owner.Ask("tool read path=a.txt"), "[FAIL]")

	id = owner.Send(`call write {"path":"a.txt","content":"x"}`)
	rig.Eventually(t, "the question can be answered", func() bool { return owner.Ask("/approve") == "Approved." })
	rig.Contains(t, owner.Answer(id), "Wrote 1 byte")
	rig.Contains(t, owner.Ask("tool write path=b.txt content=typed"), "[OK]")
}

func TestApprovalByTelegramButton(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	rig.Start(t, free(newModel(t, obedient))+config+"[tools]\nask = [\"write\"]\n")
	tg.Say(tgMember, `call write {"path":"a.txt","content":"x"}`)
	question, err := tg.Next(rig.Context(t), tgMember)
	rig.Must(t, err)
	rig.Must(t, tg.Press(tgMember, question, "Approve"))
	rig.Eventually(t, "the file is written", func() bool { return strings.Contains(fmt.Sprint(tg.Messages(tgMember)), "Wrote 1 byte") })
}

func TestMembersFilesKeepToTheirStorage(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "[limits]\nstorage_mb = 1\n")
	member := g.AddUser("Bob", chat.Member)
	bob := rig.Open(t, member.Client, nil)
	rig.Contains(t, bob.Ask("tool write path=a content=0123456789"), "[OK]")
	for _, dir := range []string{g.Workspace(), filepath.Join(g.Workspace(), "..", member.ID)} {
		putFile(t, dir+"/deep/big", strings.Repeat("x", 1<<20-5))
	}
	rig.Contains(t, bob.Ask("tool write path=b content=x"), "[FAIL]", "its 1 MB")
	rig.Contains(t, bob.Ask("tool edit path=a old=0 new=00"), "[FAIL]", "its 1 MB")
	rig.Contains(t, bob.Ask("tool memory action=save text=x"), "[FAIL]", "its 1 MB")
	rig.Contains(t, g.Ask("tool memory action=save text=x"), "[OK]")
	rig.Contains(t, bob.Ask("tool edit path=a old=0123 new=0"), "[OK]")
	rig.Contains(t, bob.Ask("tool write path=a content=1234"), "[OK]")
	rig.Contains(t, bob.Ask("tool write path=b content=x"), "[OK]")
	rig.Contains(t, g.Ask("tool write path=a content=0123456789"), "[OK]")
}
