//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/disk"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func sharedWorkspace(t *testing.T, g *rig.Gateway, files string) string {
	dir := filepath.Join(files, "workspaces", filepath.Base(g.Workspace()))
	rig.Must(t, os.MkdirAll(dir, 0o700))
	return dir
}

// leader finds the gateway that holds the Telegram connection.
func leader(t *testing.T, gateways []*rig.Gateway) (found int) {
	rig.Eventually(t, "one gateway polls Telegram", func() bool {
		found = slices.IndexFunc(gateways, func(g *rig.Gateway) bool {
			log := g.Log.String()
			return strings.LastIndex(log, "channel is up\" channel=telegram") > max(strings.LastIndex(log, "taken for dead"), strings.LastIndex(log, "KILLED"))
		})
		return found >= 0
	})
	return found
}

// holdSends returns once so many chats have each got a message whose sender is not told so until release.
func holdSends(t *testing.T, tg *telegramtest.Server, chats int) (release func()) {
	holding, release := context.WithCancel(t.Context())
	var held atomic.Int32 // a chat has one send at a time
	tg.Intercept(func(_ context.Context, call telegramtest.Call, serve func() *telegramtest.Error) *telegramtest.Error {
		err := serve()
		if call.Method == "sendMessage" {
			held.Add(1)
			<-holding.Done()
		}
		return err
	})
	defer tg.Intercept(nil)
	rig.Eventually(t, "a send to each chat is held", func() bool { return int(held.Load()) >= chats })
	return release
}

func TestThreeGatewaysSurviveAKillAPauseAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	postgres := rig.StartPostgres(t)
	model := newModel(t, tallying, modeltest.Forget(), modeltest.Window(1_000_000))
	tg, config := withTelegram(t)
	config = strings.Replace(config, "owners = [1000]", "owners = [1000, 2000, 3000]", 1)
	// A call that a kill or a pause cuts off is charged at its worst case, which is all of the usual cap for background work.
	const limits = "[limits]\ndaily_usd = 1000000.0\nbackground_daily_usd = 1000000.0\n"
	gateways, files := rig.Cluster(t, postgres.URL, 3, "[server]\nlog_level = \"debug\"\n"+limits+model.Config("main", "openai")+config)
	tr := &traffic{t: t, workspace: sharedWorkspace(t, gateways[0], files), gap: 100 * time.Millisecond}
	for _, id := range []int64{1000, 2000, 3000} {
		tr.add(telegramTalker(tg, id))
	}
	moves := func(after string) {
		began := time.Now()
		for _, k := range tr.talkers {
			before := len(k.replies())
			rig.Eventually(t, k.name+" is answered after "+after, func() bool { return len(k.replies()) > before+2 })
		}
		t.Logf("after %s, every chat was answered again within %v", after, time.Since(began).Round(100*time.Millisecond))
	}
	// Some schedules come due during each trouble, and some just after it.
	schedules := 0
	plan := func() {
		for _, seconds := range []int{1, 1, 2, 4, 7} {
			schedules++
			rig.Contains(t, gateways[schedules%3].Ask(fmt.Sprintf(`tool schedule action=create when="in %ds" prompt=tick%d`, seconds, schedules)), "[OK]")
		}
	}
	lapses := func() (n int) {
		for _, g := range gateways {
			n += strings.Count(g.Log.String(), "taken for dead")
		}
		return n
	}
	tr.during(func() {
		moves("the start")
		time.Sleep(6 * time.Second) // nobody is taken for dead just after PostgreSQL's start

		plan()
		killed := gateways[leader(t, gateways)]
		killed.Kill()
		tr.crashed()
		fmt.Fprintln(&killed.Log, "KILLED")
		moves("a kill")
		killed.Start()

		plan()
		paused := gateways[leader(t, gateways)]
		// The pause falls between a send and its record. Just before a send, no lease could keep the gateway from making it when it wakes.
		release := holdSends(t, tg, len(tr.talkers))
		rig.Must(t, paused.Process().Signal(syscall.SIGSTOP))
		tr.crashed()
		moves("a pause")
		release()
		rig.Must(t, paused.Process().Signal(syscall.SIGCONT))
		rig.Eventually(t, "the paused gateway notices", func() bool { return strings.Contains(paused.Log.String(), "taken for dead") })

		plan()
		lapsesBefore := lapses()
		var atTheCrash []int
		postgres.Crash(func() { atTheCrash = tr.replyCounts() })
		moves("a crash of PostgreSQL")
		if lapses() > lapsesBefore { // only a restart that has outlasted the leases may repeat a reply
			tr.crashedAt(atTheCrash)
		}
	})
	tr.check()
	for _, g := range gateways {
		rig.Contains(t, g.Ask("m9x1"), "answers m9x1")
	}
	db := gateways[0].DB()
	for _, table := range []string{"schedules", "inbox", "reservations"} {
		rig.Eventually(t, "no "+table+" are left", func() bool { return rowsOf(t, db, table) == 0 })
	}
	runs, err := store.All(db.Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM tasks WHERE status = 'completed' GROUP BY source_id`)
	if err != nil || !slices.Equal(runs, slices.Repeat([]int{1}, schedules)) || rowsOf(t, db, "tasks") != schedules {
		t.Fatalf("%d schedules ran %v times: %v", schedules, runs, err)
	}
}

func rowsOf(t *testing.T, db *store.DB, table string) int {
	n, err := store.One(db.Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM `+table)
	rig.Must(t, err)
	return n
}

func TestUnpairingStopsATurnThatRunsOnAnotherGateway(t *testing.T) {
	t.Parallel()
	database, model := storetest.PostgresURL(t), newModel(t, obedient)
	port, config := withTCP(t)
	rig.NewOn(t, database, free(model)+config).Start()
	other := rig.NewOn(t, database, free(model)).Start()
	line, id, token := tcpPair(t, other, port, "pair")
	line.Say("hang")
	rig.Eventually(t, "the model hangs", func() bool { return len(model.Requests()) == 1 })
	rig.Contains(t, other.Ask("unpair "+id), "Device unpaired")
	rig.Eventually(t, "the model's connection closes", func() bool { return model.Requests()[0].Context.Err() != nil })
	rig.Contains(t, tcpScript(t, port, "auth "+token+"\nstatus\n"), "Access denied")
}

func TestWrongPairingCodesAddUpAcrossGateways(t *testing.T) {
	t.Parallel()
	database := storetest.PostgresURL(t)
	var ports [2]int
	var g *rig.Gateway
	for i := range ports {
		var config string
		ports[i], config = withTCP(t)
		g = rig.NewOn(t, database, config).Start()
	}
	owner := g.Console()
	code := rig.After(t, owner.Ask("pair"), "code: ")
	var guessers sync.WaitGroup
	for i := range 10 {
		line := rig.Dial(t, ports[i%2])
		guessers.Go(func() { rig.Tell(t, line, fmt.Sprintf("verify 100000%d", i), "Invalid or expired code") })
	}
	guessers.Wait()
	rig.Contains(t, owner.Notice().Message, "10 wrong pairing codes were tried")
	for _, port := range ports {
		rig.Contains(t, tcpScript(t, port, "verify "+code+"\n"), "Invalid or expired code")
	}
}

func TestTheActivityFeedFollowsOtherGateways(t *testing.T) {
	t.Parallel()
	gateways, _ := rig.Cluster(t, storetest.PostgresURL(t), 2, "")
	bob := rig.Open(t, gateways[1].AddUser("Bob", chat.Member).Client, nil)
	watch := ownTerminal(t, gateways[0]).start("activity", "watch")
	watch.until("replay_done")
	work := lastWord(gateways[1].Ask(`tool activity action=publish title="Tariff Report" text=steel`))
	rig.Contains(t, watch.until("aiwork_publish"), "Tariff Report")
	bob.Ask("tool activity action=comment text=Nice id=" + work)
	rig.Contains(t, watch.until("comment_received"), "commented on Tariff Report")
	rig.Must(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.until(`"event":"closed"`)
	watch.exits(0)
}

func TestUsersNeedNotCareWhichGatewayTheyReach(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		if said(r) == "stream" {
			return modeltest.Reply{Text: "word by word", Gate: release}
		}
		return obedient(r)
	})
	gateways, _ := rig.Cluster(t, storetest.PostgresURL(t), 2, "[tools]\nask = [\"write\"]\n"+free(model))
	a, b := gateways[0], gateways[1]
	session := url.Values{"session_id": {"shared"}}
	onA, onB := rig.Open(t, a.Owner(), session), rig.Open(t, b.Owner(), session)

	// The turn after a hung one runs where that one did, and streams to where its sender is.
	hung := onA.Send("hang")
	rig.Eventually(t, "the model hangs", func() bool { return len(model.Requests()) == 1 })
	rig.Contains(t, rig.Open(t, b.Owner(), nil).Ask("/stop"), "Stopped all")
	if got := onA.Answer(hung); got != "" {
		t.Fatalf("the stopped turn said %q", got)
	}
	first := onA.Send("stream")
	rig.Eventually(t, "the first streams", func() bool { return len(model.Requests()) == 2 })
	second := onB.Send("stream")
	onB.Ask("/help")
	for range 4 {
		release <- struct{}{}
	}
	rig.Contains(t, onB.Take(func(f protocol.Frame) bool { return f.ID == second && f.Type == protocol.Text }).Content, "word")
	close(release)
	rig.Contains(t, onA.Answer(first), "word by word")
	rig.Contains(t, onB.Answer(second), "by word")

	writing := onA.Send(`call write {"path":"a.txt","content":"shared"}`)
	rig.Contains(t, onA.Notice().Message, "Run write")
	rig.Contains(t, b.Ask("/approve"), "Approved.")
	rig.Contains(t, onA.Answer(writing), "Wrote 6 bytes")
	rig.Contains(t, b.Ask("tool read path=a.txt"), "shared")

	console := b.Console()
	console.Ask("/help")
	a.Ask(`tool notify message="Temperature critical"`)
	rig.Contains(t, console.Notice().Message, "Temperature critical")
}

func TestTheCapHoldsAcrossGateways(t *testing.T) {
	t.Parallel()
	model := newModel(t, greedy, modeltest.Forget())
	gateways, _ := rig.Cluster(t, storetest.PostgresURL(t), 3, "[limits]\ndaily_usd = 1.0\n"+model.Config("main", "anthropic")+dearModel)
	spendAll(t, gateways...)
	if spent := ledger(t, gateways[0]); spent.Cost > chat.Dollar || spent.Cost < chat.Dollar*9/10 || spent.Output != model.Usage().Output {
		t.Fatalf("spent %+v of $1; the provider has %+v", spent, model.Usage())
	}
}

func get(t *testing.T, address, token string) (int, string) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	rig.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func TestAStoppingGatewayIsNotReadyAndFinishesItsTurns(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	model := modeltest.New(t, modeltest.Replies(modeltest.Text("quick"), modeltest.Reply{Text: "finished in time", Gate: release}))
	g := rig.Start(t, "[server]\nmetrics_token = \"scrape\"\ndrain = \"1m\"\n"+free(model))
	conversation := rig.Open(t, g.Owner(), nil)
	conversation.Ask("one")
	id := conversation.Send("two")
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 2 })

	if status, _ := get(t, g.URL+"/metrics", "guess"); status != http.StatusUnauthorized {
		t.Fatalf("a wrong token got %d", status)
	}
	_, page := get(t, g.URL+"/metrics", "scrape")
	rig.Contains(t, page, "claw_turns_running 1\n", `claw_turns_total{channel="api",purpose="chat",outcome="ok"} 1`, "claw_inbox_messages 1\n", `claw_provider_up{provider="main"} 1`)
	ready := func() int {
		status, _ := get(t, g.URL+"/health/ready", "")
		return status
	}
	if ready() != http.StatusOK {
		t.Fatal("not ready")
	}
	rig.Must(t, g.Process().Signal(syscall.SIGTERM))
	rig.Eventually(t, "it is not ready", func() bool { return ready() == http.StatusServiceUnavailable })
	close(release)
	rig.Contains(t, conversation.Answer(id), "finished in time")
	rig.Eventually(t, "it has stopped", func() bool { return strings.Contains(g.Log.String(), "Claw has stopped") })
}

func TestMigrateMovesAHomeToPostgreSQL(t *testing.T) {
	t.Parallel()
	target, files := storetest.PostgresURL(t), t.TempDir()
	model := newModel(t, obedient)
	config := model.Config("main", "openai") + dearModel
	g := rig.NewOn(t, "", config).Start()
	g.Ask("my locker code is 4711, 世界")
	g.Ask(`call write {"path":"notes/a.txt","content":"kept"}`)
	g.Ask("tool write path=notes/index.html content=hello")
	for _, command := range []string{
		`tool memory action=save text="the boat is called Mirabel"`, `tool memory action=search query=boat`,
		`tool schedule action=create when="every 24h" prompt=water`, `tool activity action=publish title=Tariffs text=steel`,
		`tool role action=save name=alex instructions=brief`, `tool app action=deploy path=notes`,
	} {
		rig.Contains(t, g.Ask(command), "[OK]")
	}
	keys := []string{"a2a.key", "whatsapp/keys.db"}
	for _, name := range keys {
		rig.Must(t, disk.WriteFile(filepath.Join(g.Home, name), []byte(name)))
	}
	usage := g.Ask("/usage")
	member := g.AddUser("Bob", chat.Member)
	rig.Contains(t, g.Run("", "migrate", target).Err, "stop the gateway first")
	g.Stop()

	g.Postgres = target
	g.Configure(config + fmt.Sprintf("[storage]\nfiles = %q\n", files))
	if result := g.Run("", "migrate"); result.Code != 0 || !strings.Contains(result.Out, "Copied and verified") {
		t.Fatalf("%+v", result)
	}
	rig.Contains(t, g.Run("", "migrate").Err, "already used")
	for _, name := range keys {
		if content, err := os.ReadFile(filepath.Join(files, name)); err != nil || string(content) != name {
			t.Fatalf("%s holds %q: %v", name, content, err)
		}
	}
	rig.Must(t, os.RemoveAll(filepath.Join(g.Home, "workspaces")))
	if got := g.Start().Ask("/usage"); got != usage {
		t.Fatalf("the ledger was:\n%s\nand is:\n%s", usage, got)
	}
	rig.Contains(t, g.Ask(`call read {"path":"notes/a.txt"}`), "result: kept")
	rig.Contains(t, lastBody(model), "my locker code is 4711, 世界")
	rig.Contains(t, rig.Open(t, member.Client, nil).Ask("hi"), "echo: hi")
	rig.Contains(t, g.Ask("tool memory action=search query=boat"), "Mirabel")
	rig.Contains(t, g.Ask(`tool schedule action=create when="every 12h" prompt=feed`), "[OK]")
	rig.Contains(t, g.Ask("/schedules"), "water", "feed")
	db := g.DB()
	for table, want := range map[string]int{"users": 2, "roles": 1, "apps": 1} {
		if n := rowsOf(t, db, table); n != want {
			t.Fatalf("%d %s", n, table)
		}
	}
}

func TestTheCapHoldsThroughAKillAPauseAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	postgres := rig.StartPostgres(t)
	release := make(chan struct{})
	var asked atomic.Int32
	model := newModel(t, func(r modeltest.Request) modeltest.Reply {
		asked.Add(1)
		select {
		case <-release:
		case <-r.Context.Done():
			return modeltest.Reply{Status: http.StatusServiceUnavailable}
		}
		return greedy(r)
	}, modeltest.Forget())
	gateways, _ := rig.Cluster(t, postgres.URL, 3, "[limits]\ndaily_usd = 3.0\n"+model.Config("main", "openai")+dearModel)
	troubled := make(chan struct{})
	go func() {
		defer close(troubled)
		defer close(release)
		rig.Eventually(t, "the cap is all reserved", func() bool { return asked.Load() >= 8 })
		gateways[0].Kill()
		rig.Must(t, gateways[1].Process().Signal(syscall.SIGSTOP))
		postgres.Crash(func() {})
		gateways[0].Start()
		time.Sleep(8 * time.Second) // past its lease
		rig.Must(t, gateways[1].Process().Signal(syscall.SIGCONT))
	}()
	spendAll(t, gateways...)
	<-troubled
	used, counted := model.Usage(), ledger(t, gateways[2]).Cost
	if billed := chat.Money(used.Prompt())*3000 + chat.Money(used.Output)*15000; max(billed, counted) > 3*chat.Dollar || counted < chat.USD(2.5) {
		t.Fatalf("the provider billed %v of $3, and the ledger holds %v", billed, counted)
	}
}
