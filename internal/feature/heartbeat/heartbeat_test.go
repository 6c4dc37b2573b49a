package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/job/jobtest"
	"claw/internal/store/storetest"
)

// A ward is a gateway with a half-hourly heartbeat and a member in Tokyo, where it is 09:00 at first.
type ward struct {
	*jobtest.World
	t     *testing.T
	ann   *action.Call
	hours config.Hours

	mu      sync.Mutex
	answer  string
	failure error
	checks  []chat.Message
}

func simulate(t *testing.T, hours string, test func(*ward)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &ward{t: t, answer: "HEARTBEAT_OK"}
		w.World = jobtest.New(t, storetest.Open(t), func(_ context.Context, turn *gateway.Turn) (chat.Reply, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.checks = append(w.checks, turn.Message)
			return chat.Reply{Text: w.answer}, w.failure
		})
		w.Must(w.hours.UnmarshalText([]byte(hours)))
		w.Start(w.wire)
		w.ann = w.User("ann", chat.Member, "Asia/Tokyo")
		test(w)
	})
}

func (w *ward) wire(jobs *job.Runner) func(context.Context) {
	h := New(jobs, config.Heartbeat{Every: config.Duration{Duration: 30 * time.Minute}, ActiveHours: w.hours})
	jobs.Actions.Add(h.Action())
	return h.Run
}

func (w *ward) write(note string) { w.Must(w.Spaces.Write("ann", fileName, strings.NewReader(note))) }

func (w *ward) answers(answer string, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer, w.failure = answer, failure
}

// after lets time pass, and wants a number of checks and exactly these messages.
func (w *ward) after(d time.Duration, checks int, messages ...string) (made []chat.Message) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	made, w.checks = w.checks, nil
	if sent := w.Sent(); len(made) != checks || !slices.Equal(sent, messages) {
		w.t.Fatalf("got %d checks and %q, want %d and %q", len(made), sent, checks, messages)
	}
	return made
}

func TestNothingToCheckCallsNoModel(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.after(24*time.Hour, 0)
		for _, note := range []string{
			"", "\ufeff# Checks\r\n\r\n  ## Daily\r\n", "<!-- say\nwhat to check -->\n- [ ]\n---\n",
			"Checks\n======\n\n1.\n> \n___\n\u00a0\u200b", "```markdown\n# Keep this empty.\n```\n",
		} {
			w.write(note)
			w.after(24*time.Hour, 0)
		}
		if got := w.Type(w.ann, "/heartbeat"); !strings.Contains(got, "nothing to check") {
			t.Error(got)
		}
	})
}

func TestANoteIsReadAsPeopleSaveIt(t *testing.T) {
	simulate(t, "", func(w *ward) {
		for _, note := range []string{"# Checks\r- the disk\r", "#1 the disk", "- the disk\n---", "\xff\xfed\x00i\x00s\x00k\x00"} {
			w.Must(w.Spaces.Write("ann", "Heartbeat.md", strings.NewReader(note)))
			if got := w.after(30*time.Minute, 1)[0].Text; !strings.Contains(got, "disk") {
				t.Errorf("%q is read as %q", note, got)
			}
		}
	})
}

func TestChecksGoOnAfterAClockThatRanAheadIsPutRight(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.write("x")
		w.after(30*time.Minute, 1)
		_, err := w.DB.Exec(t.Context(), `UPDATE heartbeats SET last_at = $1`, time.Now().AddDate(1, 0, 0).UnixMilli())
		w.Must(err)
		w.after(time.Hour, 2)
	})
}

func TestNothingToSaySendsNothing(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.write("Is the disk full?")
		for _, answer := range []string{
			"HEARTBEAT_OK", "", "**HEARTBEAT_OK**.", "Let me look.\n\nIt is at 3%. HEARTBEAT_OK", "<think>no</think>HEARTBEAT_OK", "HEARTBEAT_OK\n\nAll is well.",
			"heartbeat_ok", "Heartbeat OK.", `HEARTBEAT\_OK`, "✅ HEARTBEAT_OK", "[HEARTBEAT_OK]", "<b>HEARTBEAT_OK</b>", "```text\nHEARTBEAT_OK\n```", "“HEARTBEAT_OK”",
			"HEARTBEAT_OK. Nothing is due.", "HEARTBEAT_OK - all is well", "All is well — HEARTBEAT_OK", "All is well, HEARTBEAT_OK ✅", "一切正常。HEARTBEAT_OK",
			`{"status": "HEARTBEAT_OK"}`, "I looked.\nResult: HEARTBEAT_OK",
		} {
			w.answers(answer, nil)
			w.after(30*time.Minute, 1)
		}
		for _, answer := range []string{
			"The disk is full, so this is no HEARTBEAT_OK", "- Site: down\n- Disk: HEARTBEAT_OK", "Heartbeat OK, but the site is down.", "HEARTBEAT_OK would be wrong: it is full.",
		} {
			w.answers(answer, nil)
			w.after(30*time.Minute, 1, "ann: Heartbeat:\n\n"+answer)
		}
		w.answers("HEARTBEAT_OK", nil)
		if next := w.after(30*time.Minute, 1)[0].Text; !strings.Contains(next, "it is full") {
			t.Errorf("the next check does not know what was said: %q", next)
		}
	})
}

func TestChecksKeepToTheUsersActiveHours(t *testing.T) {
	simulate(t, "23:10 - 0:30", func(w *ward) {
		w.write("x")
		for i, m := range w.after(24*time.Hour, 3) {
			if got := m.At.In(w.ann.User.Location()).Format("15:04"); got != []string{"23:10", "23:40", "00:10"}[i] {
				t.Errorf("check %d at %s", i, got)
			}
		}
	})
}

func TestRestartsAddNoChecks(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.write("x")
		for range 12 {
			time.Sleep(5 * time.Minute)
			w.Stop()
			w.Start(w.wire)
		}
		w.after(0, 2)
	})
}

func TestFailuresBackOffAndAreToldOnce(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.write("x")
		w.answers("", errors.New("401"))
		w.after(12*time.Hour, 4, "ann: Heartbeat failed: 401\n\nIt was: HEARTBEAT.md") // at 0, 1, 3 and 7 hours
		w.answers("HEARTBEAT_OK", nil)
		if got := w.Type(w.ann, "/heartbeat"); got != "Heartbeat done: nothing needs your attention." {
			t.Error(got)
		}
		w.after(2*time.Hour, 1+4)
	})
}

func TestANoteThatCannotBeReadIsReportedOnce(t *testing.T) {
	simulate(t, "", func(w *ward) {
		w.write(strings.Repeat("x", maxFile+1))
		w.after(24*time.Hour, 0, fmt.Sprintf("ann: The heartbeat does not run: %s is larger than 16 KiB", fileName))
	})
}
