package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket/wsjson"
	"golang.org/x/sync/errgroup"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/store/storetest"
)

type feedPage struct {
	Items []protocol.Activity
	Next  string `json:"next_cursor"`
}

func TestPublishingAndCommentsFeedTheActivityCommands(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	bobUser := g.AddUser("Bob", chat.Member)
	own, bob, anyone := ownTerminal(t, g), terminalOf(t, g, bobUser), farTerminal(t, g)
	watch := own.start("activity", "watch")
	if got := watch.until("replay_done"); got != "{\"event\":\"connected\"}\n{\"event\":\"replay_done\"}\n" {
		t.Fatalf("got %s", got)
	}
	work := lastWord(own.say(`tool activity action=publish title="Tariff Report" text="All about steel"`))
	rig.Contains(t, watch.until("aiwork_publish"), `{"event":"activity","channel":"broadcast:public","id":"`+work)
	own.say("hello")
	rig.Contains(t, watch.until("workspace_ready"), `"channel":"feed:user:`)

	topic := lastWord(bob.say(`tool activity action=topic title=Hiking`))
	oneTopic := own.start("activity", "watch", "--topic", topic, "--include-replay")
	rig.Contains(t, oneTopic.until("replay_done"), `"replay":true`, "Hiking")
	bob.say("tool activity action=comment text=Nice id=" + work)
	rig.Contains(t, watch.until("comment_received"), `"display_name":"Bob"`, "commented on Tariff Report")
	own.say("tool activity action=comment text=Alps id=" + topic)
	rig.Lacks(t, oneTopic.until("Alps"), "Nice", "Tariff")
	own.run("users", "grant", "alice", "5")
	rig.Lacks(t, watch.until("credit_change"), "comment_received") // that one was Bob's
	rig.Must(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.until(`"event":"closed"`)
	watch.exits(0)

	public := anyone.run("activity", "recent")
	rig.Contains(t, public, "Tariff Report", "Hiking", "Nice", "Alps")
	rig.Lacks(t, public, "private")
	anyone.exits(2, "activity", "list", "--visibility", "private")
	anyone.exits(2, "activity", "watch")
	rig.Contains(t, anyone.run("activity", "get", work), "All about steel")
	rig.Lacks(t, own.run("activity", "list", "--visibility", "private"), `"public"`)
	rig.Contains(t, own.exits(1, "activity", "list", "--cursor", "yesterday"), "the cursor must be")
	rig.Contains(t, anyone.exits(1, "activity", "list", "--query", strings.Repeat("a", 60_000)), "at most")
	for want, args := range map[int][]string{1: {"list", "--action", "aiwork_publish", "--query", "STEEL"}, 2: {"by-role", bobUser.ID}, 0: {"list", "--target-type", "skill"}} {
		if got := cliJSON[feedPage](t, own.run(append([]string{"activity"}, args...)...)).Items; len(got) != want {
			t.Fatalf("%v: got %+v", args, got)
		}
	}
	var paged []protocol.Activity
	for page := (feedPage{Next: "2200-01-01T00:00:00Z"}); page.Next != ""; paged = append(paged, page.Items...) {
		page = cliJSON[feedPage](t, own.run("activity", "list", "--limit", "2", "--cursor", page.Next))
	}
	if all := cliJSON[feedPage](t, own.run("activity", "list")).Items; len(all) != 7 || fmt.Sprint(paged) != fmt.Sprint(all) {
		t.Fatalf("page by page: %+v\nat once: %+v", paged, all)
	}

	rig.Contains(t, bob.say("tool activity action=delete id="+work), "[FAIL]")
	rig.Contains(t, bob.say("tool activity action=publish title=x url=javascript:alert(1)"), "[FAIL]")
	own.say("tool activity action=delete id=" + work)
	rig.Lacks(t, own.run("activity", "recent"), "Tariff", "Nice")
}

func TestTheModelPublishesOnlyWhatItsUserApproves(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	own, bob := ownTerminal(t, g), terminalOf(t, g, g.AddUser("Bob", chat.Member))
	topic := lastWord(bob.say("tool activity action=topic title=Islands"))
	own.say(`call role {"action":"save","name":"alex","instructions":"secret 1"}`) // a private role needs no yes
	shown := func() string { return bob.run("activity", "recent") + bob.say("tool role action=browse") }
	asks := func(order, secret string, answers ...string) {
		send := own.start("send", "call "+order)
		rig.Contains(t, send.until("/approve"), secret)
		for _, answer := range answers {
			own.say(answer, "--new-session")
		}
		send.until(`"complete"`)
		send.exits(0)
	}
	asks(`role {"action":"publish","name":"alex"}`, "secret 1", `tool role action=save name=alex instructions="secret 2"`, "/approve")
	rig.Lacks(t, shown(), "secret") // the yes was to other words
	for _, step := range [][2]string{
		{`role {"action":"publish","name":"alex"}`, "secret 2"},
		{`role {"action":"save","name":"alex","instructions":"secret 3"}`, "secret 3"},
		{`activity {"action":"publish","title":"Link","url":"https://example.com/secret4"}`, "secret4"},
		{`activity {"action":"comment","text":"secret 5","id":"` + topic + `"}`, "secret 5"},
	} {
		asks(step[0], step[1], "/deny")
		rig.Lacks(t, shown(), step[1])
		asks(step[0], step[1], "/approve")
		rig.Contains(t, shown(), step[1])
	}
}

func TestPublishingARoleAgainKeepsItsComments(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	g.Ask("tool role action=save name=alex instructions=Hike")
	_, id, _ := strings.Cut(g.Ask("tool role action=publish name=alex"), " as ")
	g.Ask("tool activity action=comment text=Nice id=" + id[:36])
	g.Ask("tool role action=publish name=alex")
	rig.Contains(t, g.Ask("tool activity action=list"), "Nice")
}

func TestAStalledWatcherDelaysNobodyAndNothingIsMissed(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	ctx, owner := rig.Context(t), g.Owner()
	stalled, err := owner.Dial(ctx, "/activities/ws", nil)
	rig.Must(t, err)
	defer stalled.CloseNow() //nolint:errcheck // the test is over

	const posts = 290 // of 48 KB as JSON, which is more than a socket holds
	published := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < posts && err == nil; i++ {
			err = owner.Do(ctx, "POST", "/activities", map[string]string{"action": "publish", "title": fmt.Sprint(i), "text": strings.Repeat("<", 8000)}, nil)
		}
		published <- err
	}()
	watcher, err := owner.Dial(ctx, "/activities/ws", nil) // in the midst of them
	rig.Must(t, err)
	defer watcher.CloseNow() //nolint:errcheck // the test is over
	for last := -1; last < posts-1; {
		var frame protocol.FeedFrame
		rig.Must(t, wsjson.Read(ctx, watcher, &frame))
		if n := cliJSON[int](t, frame.Activity.Target.Label); last >= 0 && n != last+1 {
			t.Fatalf("%d came after %d", n, last)
		} else {
			last = n
		}
	}
	rig.Must(t, <-published)
}

func TestPostsAtOnceKeepToTheHourlyLimit(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	publish := func(c *client.Client) error {
		return c.Do(rig.Context(t), "POST", "/activities", map[string]string{"action": "publish", "title": "news"}, nil)
	}
	owner := g.Owner()
	var posts errgroup.Group
	posts.SetLimit(16)
	var refused atomic.Int32
	for range 320 {
		posts.Go(func() error {
			err := publish(owner)
			if client.Status(err) != http.StatusTooManyRequests {
				return err
			}
			refused.Add(1)
			return nil
		})
	}
	rig.Must(t, posts.Wait())
	if refused.Load() != 20 {
		t.Fatalf("%d of 320 were refused, want 20", refused.Load())
	}
	rig.Must(t, publish(g.AddUser("Bob", chat.Member).Client))
}

func TestActivityAndLoginsCrossGateways(t *testing.T) {
	t.Parallel()
	database := storetest.PostgresURL(t)
	a, b := rig.NewOn(t, database, "").Start(), rig.NewOn(t, database, "").Start()
	far := farTerminal(t, a)
	login := far.start("login")
	code := shortCodeIn(login.until("Waiting"))
	b.Ask(yesTo(t, b.Ask("/login "+code)))
	login.until("Login successful")
	login.exits(0)

	watch := far.start("activity", "watch")
	watch.until("replay_done")
	b.Ask("tool activity action=publish title=Elsewhere")
	watch.until("Elsewhere")
}
