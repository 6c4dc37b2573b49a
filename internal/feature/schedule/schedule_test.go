package schedule

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/job/jobtest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func wire(jobs *job.Runner) func(context.Context) {
	s := New(jobs, nil)
	jobs.Directory.Rezoned = s.Rezone
	jobs.Actions.Add(s.Actions()...)
	return s.Run
}

// simulate runs a test with a clock of its own, from the start of 2026, for a member Ann in UTC.
func simulate(t *testing.T, agent gateway.Handler, test func(t *testing.T, w *jobtest.World, ann *action.Call)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(at(t, "UTC", "2026-01-01 00:00")))
		w := jobtest.New(t, storetest.Open(t), agent)
		w.Start(wire)
		test(t, w, w.User("ann", chat.Member, "UTC"))
	})
}

func echo(_ context.Context, turn *gateway.Turn) (chat.Reply, error) {
	return chat.Reply{Text: turn.Message.At.UTC().Format("15:04 ") + turn.Message.Text}, nil
}

func create(w *jobtest.World, call *action.Call, when, prompt string) string {
	return w.Type(call, fmt.Sprintf("tool schedule action=create when=%q prompt=%q", when, prompt))
}

func has(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("want %q in %q", want, got)
	}
}

// after lets time pass, and wants one message for each part.
func after(t *testing.T, w *jobtest.World, d time.Duration, parts ...string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	sent := w.Sent()
	if len(sent) != len(parts) {
		t.Fatalf("got %q, want %q", sent, parts)
	}
	for i, part := range parts {
		has(t, sent[i], part)
	}
}

// slow is an agent that takes its time, and says nothing. It calls done once a run is committed.
func slow(d time.Duration, done func(*gateway.Turn)) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		clock.Sleep(ctx, d)
		turn.AtEnd(func(tx *store.Tx) error {
			tx.OnCommit(func() { done(turn) })
			return nil
		})
		return chat.Reply{Text: "NOTHING_TO_TELL"}, context.Cause(ctx)
	}
}

func TestAYearWithRestartsLosesAndDoublesNoFiring(t *testing.T) {
	var mu sync.Mutex
	fired := map[string][]time.Time{}
	simulate(t, slow(10*time.Second, func(turn *gateway.Turn) {
		mu.Lock()
		defer mu.Unlock()
		name, _, _ := strings.Cut(turn.Message.Text, "\n")
		fired[name] = append(fired[name], turn.Message.At)
	}), func(t *testing.T, w *jobtest.World, _ *action.Call) {
		start, random := time.Now(), rand.New(rand.NewPCG(6, 2026))
		end := start.AddDate(1, 0, 0)
		due := map[string][]time.Time{}
		for i, zone := range zones() {
			user, hour := w.User(zone, chat.Member, zone), []int{2, 1, 2, 0, 9}[i] // in the hour that changes
			has(t, create(w, user, cronLine(hour, 15), zone), "Created")
			due[zone] = slots(start.In(user.User.Location()), end, hour, 15)
		}

		for restarts := 0; time.Until(end) > 20*24*time.Hour; restarts++ {
			down := time.Now().Truncate(time.Minute).Add(time.Duration(2+random.IntN(8*24*60))*time.Minute + 30*time.Second)
			up := down.Add(time.Duration(random.IntN([]int{3 * 24 * 60, 120}[restarts%2])) * time.Minute)
			if restarts%3 == 0 { // in the middle of a run
				all := due[zones()[random.IntN(len(zones()))]]
				down = all[slices.IndexFunc(all, down.Before)].Add(5 * time.Second)
				up = down.Add(time.Second)
			}
			time.Sleep(time.Until(down))
			w.Stop()
			time.Sleep(time.Until(up))
			w.Start(wire)
			for _, all := range due {
				for i, slot := range all {
					if slot.After(down) && slot.Before(up) {
						all[i] = up
					}
				}
			}
		}
		time.Sleep(time.Until(end) + time.Minute)
		w.Stop()

		for zone, all := range due {
			want := slices.CompactFunc(slices.Clone(all), time.Time.Equal)
			if len(all) != 365 || len(want) == len(all) || !slices.EqualFunc(fired[zone], want, time.Time.Equal) {
				t.Errorf("%s: %d days, %d firings, want %d:\n%v\n%v", zone, len(all), len(fired[zone]), len(want), fired[zone], want)
			}
		}
	})
}

func TestAFinishedSlotNeverRunsAgainAndAMissedOneRunsOnce(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "0 9 * * *", "news")
		after(t, w, 9*time.Hour+30*time.Minute, "ann: Schedule 1:\n\n09:00 news")
		w.Stop()
		w.Start(wire)
		after(t, w, 23*time.Hour+29*time.Minute)
		w.Stop()
		time.Sleep(2 * time.Minute)
		w.Start(wire)
		after(t, w, time.Hour, "09:01 news")
		w.Stop()
		time.Sleep(3 * 24 * time.Hour)
		w.Start(wire)
		after(t, w, time.Hour, "10:01 news\n\n(This is late: it was due on Sat 2026-01-03 09:00 UTC.)")
	})
}

func TestASlotThatComesAgainAfterTheClockWasSetBackIsDropped(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "@hourly", "tick")
		after(t, w, time.Hour, "01:00 tick")
		w.Stop()
		_, err := w.DB.Exec(t.Context(), `UPDATE schedules SET next_at = $1`, store.Now())
		w.Must(err)
		w.Start(wire)
		after(t, w, time.Hour, "02:00 tick")
	})
}

func TestAScheduleGoesOnAfterAClockThatRanAheadIsPutRight(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "0 9 * * *", "news")
		create(w, ann, "every 20h", "poll")
		w.Stop()
		_, err := w.DB.Exec(t.Context(), `UPDATE schedules SET last_at = $1, next_at = next_at + $1 - $2`, time.Now().AddDate(1, 0, 0).UnixMilli(), store.Now())
		w.Must(err)
		w.Start(wire)
		after(t, w, 24*time.Hour, "09:00 news", "20:00 poll")
	})
}

func TestAOneOffRunsOnceAndIsGone(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "in 20m", "tea")
		has(t, w.Type(ann, "/schedules"), "1: once, next Thu 2026-01-01 00:20 UTC\n    tea")
		after(t, w, 48*time.Hour, "00:20 tea")
		has(t, w.Type(ann, "/schedules"), "No schedules.")
	})
}

func TestOneThatKeepsFailingPausesButACapDoesNotPauseIt(t *testing.T) {
	var failure atomic.Pointer[error]
	simulate(t, func(context.Context, *gateway.Turn) (chat.Reply, error) {
		return chat.Reply{Text: "fine"}, *failure.Load()
	}, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		failure.Store(new(chat.OverSpent.Because("the cap is reached")))
		create(w, ann, "every 1h", "poll")
		after(t, w, 6*time.Hour, "Schedule 1 failed: the cap is reached")
		failure.Store(new(errors.New("no model")))
		after(t, w, 24*time.Hour, "Schedule 1 failed: no model", "Schedule 1 is paused, as it failed 3 times in a row: no model")
		has(t, w.Type(ann, "/schedules"), "1: every 1h, paused\n    poll\n    Last run: no model")
		failure.Store(new(error))
		has(t, w.Type(ann, "/schedules resume 1"), "next Fri 2026-01-02 07:00 UTC")
		after(t, w, time.Hour, "fine")
		has(t, w.Type(ann, "/schedules remove 1"), "Removed")
		after(t, w, 5*time.Hour)
	})
}

func TestRunsNeverOverlapAndACrowdWaitsItsTurn(t *testing.T) {
	var runs atomic.Int64
	simulate(t, slow(10*time.Minute, func(*gateway.Turn) { runs.Add(1) }), func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "every 1m", "slow")
		for range 40 {
			create(w, ann, "in 2m", "crowd")
		}
		after(t, w, 5*time.Minute)
		if n := strings.Count(w.Type(ann, "/schedules"), "running"); n != maxRunning {
			t.Fatalf("%d run at once", n)
		}
		after(t, w, time.Hour)
		if has(t, w.Type(ann, "/schedules"), "Schedules (1)"); runs.Load() < 44 || runs.Load() > 46 {
			t.Fatalf("%d runs", runs.Load())
		}
	})
}

func TestSchedulesMoveWithTheTimeZone(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "0 9 * * *", "news")
		create(w, ann, "2026-01-01T10:00", "dentist")
		create(w, ann, "2026-01-01T11:00Z", "launch")
		create(w, ann, "in 12h", "tea")
		has(t, w.Type(ann, "/timezone new york"), "Time zone: America/New_York. It is Wed 2025-12-31 19:00 EST.")
		after(t, w, 48*time.Hour, "11:00 launch", "12:00 tea", "14:00 news", "15:00 dentist", "14:00 news")
	})
}

func TestAnUnpairedChatHearsNothingMore(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "@hourly", "secret")
		tablet := access.Device{ID: "tablet", UserID: "ann", Channel: w.Name(), Source: "tablet", Chat: "tablet"}
		w.Must(w.DB.Write(t.Context(), func(tx *store.Tx) error {
			return errors.Join(w.Jobs.Directory.AddDevice(tx, tablet), w.Jobs.Evict(tx, access.Device{ID: "ann", UserID: "ann"}))
		}))
		after(t, w, time.Hour, "tablet: Schedule 1")
		w.Must(w.DB.Write(t.Context(), func(tx *store.Tx) error { return w.Jobs.Evict(tx, tablet) }))
		after(t, w, 3*time.Hour)
		has(t, w.Type(ann, "/schedules"), "paused")
	})
}

func TestOthersAndGroupsSeeNoPrivateSchedule(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		create(w, ann, "@daily", "secret")
		inGroup := *ann
		inGroup.Message.Group = "family"
		for _, call := range []*action.Call{w.User("bob", chat.Member, ""), &inGroup} {
			has(t, w.Type(call, "/schedules"), "No schedules.")
			has(t, w.Type(call, "/schedules remove 1"), `there is no schedule "1"`)
		}
		has(t, w.Type(ann, "/schedules"), "secret")
	})
}

func TestBadInputNamesItsCause(t *testing.T) {
	simulate(t, echo, func(t *testing.T, w *jobtest.World, ann *action.Call) {
		for when, cause := range map[string]string{
			"0 0 30 2 *":              "never comes",
			"61 * * * *":              "above maximum (59)",
			"0 9 * *":                 "minute hour day month weekday",
			"TZ=Asia/Tokyo 0 9 * * *": "/timezone",
			"2025-12-31T09:00:00Z":    "Wed 2025-12-31 09:00 UTC is in the past; it is now Thu 2026-01-01 00:00 UTC",
			"2027-02-30T09:00":        "day out of range",
			"every 0s":                "not a length of time",
			"every monday":            "use a cron line",
			"":                        "when is required",
		} {
			has(t, create(w, ann, when, "x"), cause)
		}
		has(t, create(w, ann, "@daily", " "), "prompt is required")
		has(t, create(w, ann, "@daily", strings.Repeat("x", job.MaxPrompt+1)), "longer than 8000 bytes")
		has(t, w.Type(ann, "tool schedule action=create when=@daily prompt=x alert=true"), "only the owner")
		for _, zone := range []string{"Mars/Olympus", "local", "est", "MST", "../etc/passwd", "Europe"} {
			has(t, w.Type(ann, "/timezone "+zone), "is not a known time zone")
		}
		has(t, w.Type(ann, "/schedules"), "No schedules.")
	})
}
