package approval

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"claw/e2e/rig"
	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/gateway"
	"claw/internal/store/storetest"
)

// ask puts a question to the owner, and returns once it waits.
func ask(t *testing.T, d *Desk, call *action.Call, q Question) (outcome func() (int, error)) {
	var choice int
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		choice, err = d.Ask(t.Context(), call, q)
	}()
	synctest.Wait()
	return func() (int, error) {
		<-done
		return choice, err
	}
}

func atDesk(t *testing.T, test func(*testing.T, *Desk, *action.Call)) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t)
		directory, err := access.Open(t.Context(), db, "Alice")
		rig.Must(t, err)
		call := new(action.Call)
		call.User.ID = directory.OwnerID()
		test(t, New(gateway.New(gateway.Options{DB: db, Directory: directory}, nil)), call)
	})
}

func TestNoAnswerMeansNo(t *testing.T) {
	atDesk(t, func(t *testing.T, d *Desk, call *action.Call) {
		began := time.Now()
		if _, err := ask(t, d, call, Question{Text: "Go?"})(); !errors.Is(err, ErrNoAnswer) || time.Since(began) != Patience {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		if _, err := d.answer(t.Context(), call, verdict{}, true); err == nil {
			t.Fatal("a late yes was taken")
		}
	})
}

func TestEachAnswerGoesToItsOwnQuestion(t *testing.T) {
	atDesk(t, func(t *testing.T, d *Desk, call *action.Call) {
		first, second := ask(t, d, call, Question{Text: "Go?"}), ask(t, d, call, Question{Text: "Which?", Options: []string{"red", "blue"}})
		for _, step := range []struct {
			verdict
			yes  bool
			want string
		}{{verdict{}, true, "Several questions"}, {verdict{2, 3}, true, "red: /approve 2 1\nblue: /approve 2 2"}, {verdict{2, 2}, true, "Chosen: blue"}, {verdict{}, false, "Denied."}} {
			said, err := d.answer(t.Context(), call, step.verdict, step.yes)
			if err != nil {
				said = err.Error()
			}
			rig.Contains(t, said, step.want)
		}
		if _, err := first(); !errors.Is(err, ErrDenied) {
			t.Fatalf("the first got %v", err)
		}
		if choice, err := second(); choice != 1 || err != nil {
			t.Fatalf("the second got %d, %v", choice, err)
		}
	})
}

func TestAnOnlyOptionNeedsNoNumber(t *testing.T) {
	atDesk(t, func(t *testing.T, d *Desk, call *action.Call) {
		outcome := ask(t, d, call, Question{Text: "Go?", Options: []string{"Allow\x1b once"}})
		said, err := d.answer(t.Context(), call, verdict{}, true)
		if choice, denied := outcome(); said != "Chosen: Allow once" || choice != 0 || denied != nil {
			t.Fatalf("%q, %v; the question got %d, %v", said, err, choice, denied)
		}
	})
}

func TestNothingIsApprovedThatWasNotShown(t *testing.T) {
	rig.Contains(t, Question{Text: "rm\r\x1b[2K\u202eok"}.reply(1).Text, `rm\u000d\u001b[2K\u202eok`)
	hidden := Question{Text: "tidy\U000e0072\u200b up 👩\u200d💻", Options: []string{"\u202ewolla"}}
	rig.Contains(t, hidden.reply(1).Text, `tidy\ue0072\u200b up `+"👩\u200d💻", `\u202ewolla`)
	if _, err := new(Desk).Ask(t.Context(), nil, Question{Options: make([]string, maxOptions+1)}); err == nil {
		t.Fatal("a question with more options than a chat can show was asked")
	}
	if _, err := new(Desk).Ask(t.Context(), nil, Question{Text: strings.Repeat("x", MaxQuestion+1)}); err == nil {
		t.Fatal("a question too long to show was asked")
	}
}
