package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/job"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store/storetest"
)

// inBackground tells the request of a background run from a chat's.
func inBackground(r modeltest.Request) bool {
	return strings.Contains(strings.ToLower(r.System), "nobody can answer questions")
}

// reporting is obedient in a chat, and repeats all of its message in the background.
func reporting(r modeltest.Request) modeltest.Reply {
	if inBackground(r) {
		return modeltest.Text(r.LastUserText())
	}
	return obedient(r)
}

// notice waits for the next thing that a chat did not ask for.
func notice(c *rig.Chat) string {
	frame := c.Notice()
	return frame.Message + frame.Content
}

func tasksOf(t *testing.T, c *client.Client, query string) []job.Task {
	t.Helper()
	var page struct{ Items []job.Task }
	rig.Must(t, c.Do(rig.Context(t), http.MethodGet, "/tasks?"+query, nil, &page))
	return page.Items
}

func awaitTasks(t *testing.T, c *client.Client, query string, n int) (tasks []job.Task) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " tasks have ", query), func() bool {
		tasks = tasksOf(t, c, query)
		return len(tasks) == n
	})
	return tasks
}

func wantRefusal(t *testing.T, status int, err error) {
	t.Helper()
	if problem, ok := errors.AsType[*protocol.Problem](err); !ok || problem.Status != status {
		t.Fatalf("got %v, want status %d", err, status)
	}
}

func startTask(prompt string) string {
	return fmt.Sprintf(`call task {"action":"start","prompt":%q}`, prompt)
}

func TestAScheduleMadeByAskingReachesTheLastUsedChatAndCanBeReferredTo(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+config)
	rig.Contains(t, g.Run("", "send", `call schedule {"action":"create","when":"in 1h","prompt":"water the ferns"}`).Out, "Created schedule 1")
	g.Kill()
	_, err := g.DB().Exec(t.Context(), `UPDATE schedules SET next_at = next_at - 3600000, rule = '2020-01-01T00:00:00Z'`)
	rig.Must(t, err)
	g.Start()
	rig.Contains(t, heard(t, tg, tgOwner), "Schedule 1:", "echo: water the ferns")
	tg.Say(tgOwner, "which ferns?")
	heard(t, tg, tgOwner)
	requests := model.Requests()
	rig.Contains(t, string(requests[len(requests)-1].Body), "echo: water the ferns", "which ferns?")
	if tasks := tasksOf(t, g.Owner(), "action=schedule"); len(tasks) != 1 || tasks[0].SourceID != 1 {
		t.Fatalf("got %+v", tasks)
	}
}

func TestWorkSetUpInAGroupKeepsToTheGroup(t *testing.T) {
	t.Parallel()
	const group = -100500
	tg, config := withTelegram(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "diary.txt"), []byte("private"), 0o600))
	tg.Post(group, tgOwner, telegramtest.Object{"text": `/tool schedule action=create when="in 1s" prompt="call read {\"path\":\"diary.txt\"}"`})
	rig.Contains(t, heard(t, tg, group)+heard(t, tg, group), "Created schedule 1", "Schedule 1:", "diary.txt: no such file")
}

func TestAnAlertScheduleNeedsTheOwnersYesAndReachesEveryone(t *testing.T) {
	t.Parallel()
	tg, config := withTelegram(t)
	console := rig.Start(t, free(newModel(t, obedient))+config).Console()
	console.Send(`call schedule {"action":"create","when":"in 1s","prompt":"dinner","alert":true}`)
	rig.Contains(t, notice(console), "every paired chat")
	console.Ask("/approve")
	rig.Contains(t, heard(t, tg, tgMember), "[ALERT]", "echo: dinner")
}

func TestATaskHasItsOwnContextAndItsCostOnRecord(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, model.Config("main", "openai")+"price_in = 1.0\nprice_out = 1.0\n")
	console := g.Console()
	console.Ask("my password is swordfish")
	rig.Contains(t, console.Ask(startTask("count sheep")), "Started task 1")
	rig.Contains(t, notice(console), "Task 1:", "echo: count sheep")
	rig.Lacks(t, string(model.Requests()[slices.IndexFunc(model.Requests(), inBackground)].Body), "swordfish")
	task := tasksOf(t, g.Owner(), "status=completed&action=agent_task")[0]
	if task.Title != "count sheep" || task.Result != "echo: count sheep" || task.Cost <= 0 || task.Tokens == 0 || task.Started.IsZero() || task.Ended.IsZero() {
		t.Fatalf("got %+v", task)
	}
	rig.Contains(t, console.Ask("tool task action=get id=1"), "1: completed", "echo: count sheep")
	rig.Contains(t, console.Ask("tool task action=list"), "1: completed")
}

func TestBackgroundWorkCannotBreed(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, func(r modeltest.Request) (reply modeltest.Reply) {
		for _, result := range r.LastResults() {
			reply.Text += result.Text + "\n"
		}
		for i := 0; reply.Text == "" && i < 8; i++ {
			reply.Calls = append(reply.Calls, modeltest.Call{Name: "task", Args: `{"action":"start","prompt":"breed"}`},
				modeltest.Call{Name: "schedule", Args: `{"action":"create","when":"every 1s","prompt":"breed"}`})
		}
		return reply
	})))
	g.Ask("tool task action=start prompt=breed")
	awaitTasks(t, g.Owner(), "status=completed&include_children=true", 6)
	tree := tasksOf(t, g.Owner(), "tree=true")
	if len(tree) != 1 || len(tree[0].Children) != 5 || len(tasksOf(t, g.Owner(), "has_parent=true")) != 5 || len(tasksOf(t, g.Owner(), "parent_id=1&limit=2")) != 2 {
		t.Fatalf("got %+v", tree)
	}
	rig.Contains(t, tree[0].Result, "one run may start 5 tasks", "a background run cannot set this up")
	rig.Contains(t, tree[0].Children[0].Result, "tasks nest no deeper")
	rig.Contains(t, g.Ask("/schedules"), "No schedules.")
}

func TestTasksSurviveAKillAndStopStopsThemAll(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	for range 20 {
		g.Ask("tool task action=start prompt=hang")
	}
	rig.Contains(t, g.Ask("tool task action=start prompt=hang"), "20 tasks are running already")
	awaitTasks(t, g.Owner(), "status=running", 20)
	g.Kill()
	g.Start()
	rig.Must(t, g.Owner().Do(rig.Context(t), http.MethodPost, "/tasks/2/stop", nil, nil))
	if stopped := awaitTasks(t, g.Owner(), "status=failed", 1)[0]; stopped.ID != 2 || stopped.Error != "Stopped." {
		t.Fatalf("got %+v", stopped)
	}
	g.Ask("/stop")
	awaitTasks(t, g.Owner(), "status=failed", 20)
}

func TestATasksCostCoversWhatItSpentBeforeARestart(t *testing.T) {
	t.Parallel()
	var waiting, restarted atomic.Bool
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		switch {
		case len(r.Messages) == 1:
			return modeltest.Reply{Calls: []modeltest.Call{{Name: "task", Args: `{"action":"list"}`}}, Usage: chat.Usage{Input: 1000, Output: 1000}}
		case restarted.Load():
			return modeltest.Reply{Text: "done", Usage: chat.Usage{Input: 20, Output: 20}}
		}
		waiting.Store(true)
		return modeltest.Reply{Hang: true}
	})
	g := rig.Start(t, model.Config("main", "openai")+"price_in = 1.0\nprice_out = 1.0\n")
	g.Ask("tool task action=start prompt=count")
	rig.Eventually(t, "the second step runs", waiting.Load)
	g.Kill()
	restarted.Store(true)
	g.Start()
	if task := awaitTasks(t, g.Owner(), "status=completed", 1)[0]; task.Tokens != 2040 || task.Cost < 0.002 {
		t.Fatalf("got %+v", task)
	}
}

func TestTheRoutesShowAUserOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	ctx, owner, bob := rig.Context(t), g.Owner(), g.AddUser("Bob", chat.Member).Client
	g.Ask("tool task action=start prompt=hang")
	g.Ask(`tool schedule action=create when="0 9 1 1 *" prompt=news`)
	rig.Contains(t, g.Ask("/timezone tokyo"), "Asia/Tokyo")
	schedules := func(c *client.Client) string {
		var body any
		rig.Must(t, c.Do(ctx, http.MethodGet, "/schedules", nil, &body))
		return fmt.Sprint(body)
	}
	rig.Contains(t, schedules(owner), "when:0 9 1 1 *", "-01-01T09:00:00+09:00", "status:active")
	if schedules(bob) != "map[items:[]]" || len(tasksOf(t, bob, ""))+len(tasksOf(t, owner, "date_to=2020-01-01")) > 0 || len(tasksOf(t, owner, "date_from=2020-01-01T00:00:00Z")) != 1 {
		t.Fatal("a list is wrong")
	}
	wantRefusal(t, http.StatusNotFound, bob.Do(ctx, http.MethodPost, "/tasks/1/stop", nil, nil))
	wantRefusal(t, http.StatusNotFound, bob.Do(ctx, http.MethodDelete, "/schedules/1", nil, nil))
	rig.Contains(t, rig.Open(t, bob, nil).Ask("tool task action=get id=1"), "there is no task")
	for _, query := range []string{"status=done", "action=x", "limit=0", "offset=-1", "tree=maybe", "date_from=yesterday", "parent_id=x"} {
		wantRefusal(t, http.StatusBadRequest, owner.Do(ctx, http.MethodGet, "/tasks?"+query, nil, nil))
	}
	rig.Must(t, owner.Do(ctx, http.MethodDelete, "/schedules/1", nil, nil))
	rig.Contains(t, schedules(owner), "items:[]")
}

func TestAHeartbeatCarriesNoHistoryAndStopsAtTheBackgroundBudget(t *testing.T) {
	t.Parallel()
	var checks atomic.Int64
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if !inBackground(r) {
			return obedient(r)
		}
		if checks.Add(1); len(r.Messages) != 1 || strings.Contains(string(r.Body), "swordfish") {
			t.Errorf("a check carries history: %s", r.Body)
		}
		return modeltest.Reply{Reasoning: "Nothing is due.", Text: "HEARTBEAT_OK", Usage: chat.Usage{Input: 1, Output: 500_000}}
	})
	g := rig.Start(t, model.Config("main", "openai")+"price_in = 1.0\nprice_out = 1.0\n[heartbeat]\nevery = \"1s\"\n")
	console := g.Console()
	console.Ask("my password is swordfish")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "HEARTBEAT.md"), []byte("Look at the disk."), 0o600))
	rig.Contains(t, notice(console), "Heartbeat failed: ", "$1.00 a day is reached")
	rig.Contains(t, console.Ask("/heartbeat"), "Heartbeat failed: ", "$1.00 a day is reached")
	if rig.Contains(t, console.Ask("hello"), "echo: hello"); checks.Load() != 2 {
		t.Fatalf("%d checks", checks.Load())
	}
}

func TestHeartbeatNowSaysWhatHappened(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, func(r modeltest.Request) modeltest.Reply {
		if said(r) == "401" {
			return modeltest.Reply{Status: http.StatusUnauthorized, Error: "bad key"}
		}
		return modeltest.Text(said(r))
	}))+"[heartbeat]\nevery = \"0\"\n")
	for _, c := range [][2]string{
		{"# Checks", "Heartbeat skipped"}, {"HEARTBEAT_OK", "nothing needs your attention"}, {"The disk is full.", "Heartbeat:\n\nThe disk is full."}, {"401", "Heartbeat failed: "},
	} {
		rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "HEARTBEAT.md"), []byte(c[0]), 0o600))
		rig.Contains(t, g.Ask("/heartbeat"), c[1])
	}
}

func TestHeartbeatNowStillReportsAfterARestart(t *testing.T) {
	t.Parallel()
	var restarted atomic.Bool
	tg, config := withTelegram(t)
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if restarted.Load() {
			return modeltest.Text("The disk is full.")
		}
		return obedient(r)
	})
	g := rig.Start(t, free(model)+config+"[heartbeat]\nevery = \"0\"\n")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "HEARTBEAT.md"), []byte("hang"), 0o600))
	tg.Say(tgOwner, "/heartbeat")
	awaitTasks(t, g.Owner(), "status=running", 1)
	g.Kill()
	restarted.Store(true)
	g.Start()
	rig.Contains(t, heard(t, tg, tgOwner), "The disk is full.")
}

func TestGatewaysThatShareADatabaseFireEachScheduleOnce(t *testing.T) {
	t.Parallel()
	database, model := storetest.PostgresURL(t), newModel(t, obedient)
	first := rig.NewOn(t, database, free(model)).Start()
	second := rig.NewOn(t, database, free(model)).Start()
	create := func(n int) {
		for range n {
			rig.Contains(t, second.Ask(`tool schedule action=create when="in 1s" prompt=tick`), "[OK]")
		}
	}
	create(5)
	awaitTasks(t, second.Owner(), "status=completed", 5)
	first.Kill()
	create(5)
	awaitTasks(t, second.Owner(), "status=completed", 10)
	if rig.Contains(t, second.Ask("/schedules"), "No schedules."); len(model.Requests()) != 10 {
		t.Fatalf("%d model calls", len(model.Requests()))
	}
}

func TestBadBackgroundSettingsNameTheirKey(t *testing.T) {
	t.Parallel()
	for config, cause := range map[string]string{
		"[heartbeat]\nactive_hours = \"8-late\"": "not a range such as",
		"[heartbeat]\nevery = \"1ns\"":           "heartbeat.every",
		"[hass]\nurl = \"http://127.0.0.1:1\"":   "needs a token",
	} {
		rig.Contains(t, rig.New(t, config).Run("", "serve").Err, cause)
	}
}
