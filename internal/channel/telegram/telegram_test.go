package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/proptest"
)

const (
	alice = 7
	bob   = 8
	group = -100
)

// A rig is a channel between the stand-in and an inbox that records.
type rig struct {
	*testing.T
	ctx      context.Context
	tg       *telegramtest.Server
	channel  *Channel
	accepted chan chat.Message
	moves    chan string
	refuse   error
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	tg := telegramtest.New()
	t.Cleanup(tg.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &rig{T: t, ctx: ctx, tg: tg, channel: New(tg.Config()), accepted: make(chan chat.Message, 1000), moves: make(chan string, 10)}
}

// start runs the channel, and returns once it polls.
func (r *rig) start() *rig {
	var running sync.WaitGroup
	r.Cleanup(running.Wait)
	polls := len(r.tg.Calls("getUpdates"))
	running.Go(func() { _ = r.channel.Run(r.ctx, r) })
	r.until(func() bool { return len(r.tg.Calls("getUpdates")) > polls })
	return r
}

func (r *rig) Accept(_ context.Context, messages ...chat.Message) error {
	for _, m := range messages {
		if r.refuse != nil && m.Text != "status" { // which needs no storing
			return r.refuse
		}
		r.accepted <- m
	}
	return nil
}

func (r *rig) Ready()        {}
func (r *rig) Resume(string) {}

func (r *rig) Move(_ context.Context, from, to string) error {
	r.moves <- from + " to " + to
	return nil
}

func (r *rig) Flush(context.Context, string) {}

func (r *rig) Commands(rank chat.Rank) []gateway.Command {
	return []gateway.Command{{Name: rank.String(), Help: strings.Repeat("help ", 100)}, {Name: "no-dash", Help: "x"}}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func (r *rig) until(done func() bool) {
	r.Helper()
	r.must(r.tg.Wait(r.ctx, done))
}

func (r *rig) next() chat.Message {
	r.Helper()
	select {
	case m := <-r.accepted:
		return m
	case <-r.ctx.Done():
		r.Fatal("no message was handed in")
		return chat.Message{}
	}
}

func TestWhatIsHandedIn(t *testing.T) {
	const mention = "@" + telegramtest.Username
	fromBot := object{"message_id": 1, "from": telegramtest.Bot(), "text": "It is 12."}
	for _, c := range []struct {
		name   string
		chat   int64
		fields object
		want   string // chat, text, and the quote, files and Literal where set; empty if nothing is handed in
	}{
		{"text", alice, object{"text": "hi " + mention}, "7|hi " + mention},
		{"deep link", alice, object{"text": "/start abc"}, "7|/start abc"},
		{"private topic", alice, object{"text": "hi", "message_thread_id": 3, "is_topic_message": true}, "7:3|hi"},
		{"reply", alice, object{"text": "why?", "reply_to_message": fromBot}, "7|why?|It is 12."},
		{"quote", alice, object{"text": "why?", "reply_to_message": fromBot, "quote": object{"text": "12"}}, "7|why?|12"},
		{"forward", alice, object{"text": "/clear", "forward_origin": object{"sender_user_name": "Eve"}}, "7|[forwarded from Eve]\n/clear|literal"},
		{"inline bot", alice, object{"text": "/clear", "via_bot": object{"id": 9}}, "7|/clear|literal"},
		{"hidden link", alice, object{"text": "this", "entities": []object{{"type": "text_link", "url": "https://x.org"}}}, "7|this\n[link https://x.org]"},
		{"photo", alice, object{"message_id": 5, "caption": "see", "photo": []object{{"file_id": "small"}, {"file_id": "large"}}}, "7|see|photo-5.jpg image/jpeg large false"},
		{"voice", alice, object{"message_id": 5, "voice": object{"file_id": "v"}}, "7||voice-5.ogg audio/ogg v true"},
		{"location", alice, object{"location": object{"latitude": 52.5, "longitude": 13.4}}, "7|[location 52.5, 13.4]"},
		{"rich text", alice, object{"message_id": 5, "rich_message": json.RawMessage(richSample)},
			"7|Plan\nSee this (https://x.org)!\n1. [x] pack\n  • socks\na | b\n | 2\nsums\nmore\nx^2\n[photo]\na view (Ann)|photo-5-1.jpg image/jpeg p false"},
		{"odd field", alice, object{"text": "hi", "entities": "new"}, "7|hi"},
		{"service message", alice, object{"pinned_message": fromBot}, ""},
		{"group chatter", group, object{"text": "hi all"}, ""},
		{"mention", group, object{"text": strings.ToUpper(mention) + ", what now?"}, "-100|what now?"},
		{"mention within", group, object{"text": "hey " + mention + " what now?"}, "-100|hey what now?"},
		{"longer name", group, object{"text": mention + "2 and me" + mention}, ""},
		{"path in a group", group, object{"text": "/etc/hosts is empty"}, ""},
		{"bare command", group, object{"text": "/status"}, "-100|/status"},
		{"our command", group, object{"text": "/llm" + mention + " status"}, "-100|/llm status"},
		{"another bot's command", group, object{"text": "/clear@other_bot", "reply_to_message": fromBot}, ""},
		{"forwarded mention", group, object{"text": mention + " hi", "forward_origin": object{}}, ""},
		{"reply thread", group, object{"text": "why?", "message_thread_id": 1, "reply_to_message": fromBot}, "-100|why?|It is 12."},
		{"about a document", group, object{"text": mention + " sum up", "reply_to_message": object{"from": telegramtest.User(bob), "document": object{"file_id": "d", "file_name": "a.pdf"}}}, "-100|sum up|a.pdf  d false"},
		{"about a voice note", group, object{"text": mention + " well?", "reply_to_message": object{"from": telegramtest.User(bob), "voice": object{"file_id": "v"}}}, "-100|well?\n[about this earlier voice note from User 8]|voice-0.ogg audio/ogg v true"},
		{"chatter in the bot's topic", group, object{"text": "hi", "is_topic_message": true, "message_thread_id": 7, "reply_to_message": object{"from": telegramtest.Bot(), "forum_topic_created": object{}}}, ""},
		{"anonymous admin", group, object{"text": "/clear", "sender_chat": telegramtest.Chat(group)}, ""},
		{"another bot", group, object{"text": "/clear", "from": object{"id": 9, "is_bot": true}}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t).start()
			r.tg.Post(c.chat, alice, c.fields)
			r.tg.Say(bob, "end")
			var got []string
			if m := r.next(); m.Text != "end" {
				r.equal(m.Sender.Source, "7")
				r.equal(m.Group != "", c.chat == group)
				got = []string{m.From.Chat, m.Text}
				if m.Quote != "" {
					got = append(got, m.Quote)
				}
				for _, f := range m.Files {
					got = append(got, fmt.Sprintf("%s %s %s %t", f.Name, f.MIME, f.Ref, f.Voice))
				}
				if m.Literal {
					got = append(got, "literal")
				}
			}
			r.equal(strings.Join(got, "|"), c.want)
		})
	}
}

func TestAnUpdateIsConfirmedOnlyOnceItIsAccepted(t *testing.T) {
	r := newRig(t)
	r.tg.Say(alice, "hi")
	r.refuse = errors.New("disk full")
	for range 2 {
		r.equal(r.channel.Run(r.ctx, r), r.refuse)
	}
	r.equal(r.tg.Unconfirmed(), 1)
	r.refuse = nil
	r.equal(r.start().next().ID, "123456:1")
	r.until(func() bool { return r.tg.Unconfirmed() == 0 })
	r.equal(len(r.tg.Calls("getMe")), 0)
}

func TestACommandBeforeAMessageThatCannotBeStoredIsNotRunAtEveryTry(t *testing.T) {
	r := newRig(t)
	r.tg.Say(alice, "status")
	r.tg.Say(alice, "hi")
	r.refuse = errors.New("disk full")
	for range 5 {
		r.equal(r.channel.Run(r.ctx, r), r.refuse)
	}
	r.equal([]int{len(r.accepted), r.tg.Unconfirmed()}, []int{2, 1})
}

func TestAnEditIsNoCommandAndKeepsItsIDWhileItsWordsStand(t *testing.T) {
	r := newRig(t).start()
	for _, edit := range []object{{"text": "reacted to"}, {"text": "/clear", "edit_date": 2}, {"text": "/clear", "edit_date": 3}, {"text": "/stop", "edit_date": 3}} {
		edit["message_id"], edit["chat"], edit["from"] = 1, telegramtest.Chat(alice), telegramtest.User(alice)
		r.tg.Offer(object{"edited_message": edit})
	}
	first, same, changed := r.next(), r.next(), r.next()
	r.equal([]any{first.Text, first.Literal}, []any{"[edited an earlier message]\n/clear", true})
	r.equal([]bool{first.ID == same.ID, first.ID == changed.ID}, []bool{true, false})
}

func TestAnAlbumAndACutTextAreOneMessageEach(t *testing.T) {
	r := newRig(t)
	pieces := []string{strings.Repeat("a", 4096), strings.Repeat("b", 3900), "c"}
	for i, piece := range pieces {
		r.tg.Post(group, alice, object{"media_group_id": "g", "photo": []object{{"file_id": "p"}}, "caption": []string{"", "@claw_test_bot which?", ""}[i]})
		r.tg.Post(bob, bob, object{"text": piece, "date": 1})
	}
	r.equal(r.start().next().Text, pieces[0]+pieces[1]+"\nc")
	album := r.next()
	r.equal([]any{album.Text, len(album.Files)}, []any{"which?", 3})
	r.until(func() bool { return r.tg.Unconfirmed() == 0 })
	r.equal(len(r.accepted), 0)
}

// Updates of several people arrive at any pace, and are polled as Run polls them.
func TestGatheringAcceptsEveryUpdateOnceInOrderAndBeforeItIsConfirmed(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		l := newBacklog()
		var pending []update
		var lastID int64
		now, accepted, latest := time.Now(), map[int64]bool{}, map[int64]int64{}
		poll := func() {
			for len(pending) > 0 && pending[0].ID < l.offset {
				if !accepted[pending[0].ID] {
					t.Fatalf("update %d was confirmed too soon", pending[0].ID)
				}
				pending = pending[1:]
			}
			batch := pending[:min(len(pending), maxBatch)]
			complete, _ := l.gather(batch, now)
			for _, u := range slices.Concat(complete...) {
				if u.ID <= latest[u.Message.From.ID] {
					t.Fatalf("update %d came twice or out of order", u.ID)
				}
				accepted[u.ID], latest[u.Message.From.ID] = true, u.ID
			}
			l.settle(batch, complete)
			now = now.Add(gatherStep)
		}
		for _, arrivals := range rapid.SliceOf(rapid.IntRange(0, 120)).Draw(t, "arrivals") {
			for range arrivals {
				who := user{ID: rapid.Int64Range(1, 3).Draw(t, "who")}
				m := rapid.SampledFrom([]message{{Text: "a"}, {Text: strings.Repeat("a", 4000)}, {Album: "1"}, {Album: "2"}}).Draw(t, "message")
				m.From, m.Chat = who, who
				lastID++
				pending = append(pending, update{ID: lastID, Message: &m})
			}
			poll()
		}
		for range 200 {
			poll()
		}
		if len(pending)+len(l.accepted)+len(l.seen) > 0 || l.offset != 0 {
			t.Fatalf("%d updates are left, and %+v", len(pending), l)
		}
	})
}

func TestTheMenusHoldWhatTelegramTakes(t *testing.T) {
	r := newRig(t)
	r.channel.Owners = func(context.Context) iter.Seq[[]string] { return slices.Values([][]string{{"7"}}) }
	menus := make(chan string, 2)
	r.tg.Intercept(func(_ context.Context, call telegramtest.Call, serve func() *telegramtest.Error) *telegramtest.Error {
		refusal := serve()
		if call.Method == "setMyCommands" {
			menus <- fmt.Sprint(refusal, strings.Contains(call.Params["commands"], `"owner"`), call.Params["scope"])
		}
		return refusal
	})
	r.start()
	r.equal(<-menus, `<nil> false{"type":"default"}`)
	r.equal(<-menus, `<nil> true{"chat_id":7,"type":"chat"}`)
}

func TestAWebhookIsRemovedAndItsUpdatesAreKept(t *testing.T) {
	r := newRig(t)
	r.tg.SetWebhook()
	r.tg.Say(alice, "hi")
	r.equal(r.start().next().Text, "hi")
}

func TestAnAnnouncedMigrationIsFollowed(t *testing.T) {
	r := newRig(t).start()
	r.tg.Post(-5, alice, object{"migrate_to_chat_id": group})
	r.equal(<-r.moves, "-5 to -100")
}

func TestRunSaysWhyItEnded(t *testing.T) {
	r := newRig(t)
	r.tg.Fail("getUpdates", telegramtest.Flood(3), telegramtest.Conflict())
	r.equal(r.channel.Run(r.ctx, r), gateway.RetryAfter(3*time.Second))
	if err := r.channel.Run(r.ctx, r); gateway.IsPermanent(err) || !strings.Contains(err.Error(), "another program") {
		t.Errorf("second poller: %v", err)
	}
	r.tg.Revoke()
	if err := r.channel.Run(r.ctx, r); !gateway.IsPermanent(err) || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("revoked token: %v", err)
	}
}

func TestCheckNamesTheBotOrTheCauseButNeverTheToken(t *testing.T) {
	r := newRig(t)
	cfg := r.tg.Config()
	username, err := Check(r.ctx, cfg)
	r.equal([]any{username, err}, []any{telegramtest.Username, nil})

	for want, answer := range map[string]http.HandlerFunc{
		"check api_url": func(w http.ResponseWriter, req *http.Request) { http.Error(w, req.URL.Path, http.StatusNotFound) },
		"no route to": func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprintf(w, `{"error_code":502,"description":"no route to %s"}`, req.URL.Path)
		},
		"wrong or was revoked": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"error_code":404,"description":"Not Found"}`)
		},
		"cannot reach Telegram": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(answer)
		cfg.APIURL = server.URL
		if _, err := Check(r.ctx, cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
		server.Close()
	}
}
