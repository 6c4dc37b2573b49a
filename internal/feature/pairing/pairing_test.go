package pairing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/proptest"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// A bench is a service whose owner has a console, on a gateway that sends nothing.
type bench struct {
	*Service
	t     *testing.T
	db    *store.DB
	owner chat.User
}

type console struct{ gateway.Channel }

func (console) Name() string { return "cli" }

func newBench(t *testing.T, db *store.DB) bench {
	directory, err := access.Open(t.Context(), db, "Alice")
	must(t, err)
	must(t, directory.Vouch(t.Context(), "cli", map[string]chat.Rank{"console": chat.Owner}))
	g := gateway.New(gateway.Options{DB: db, Directory: directory, Actions: action.NewRegistry(nil)}, nil)
	g.Add(console{})
	b := bench{Service: &Service{Gateway: g}, t: t, db: db}
	g.Actions.Add(b.Actions()...)
	b.owner = b.user(directory.OwnerID())
	return b
}

func both(t *testing.T, test func(*testing.T, bench)) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, db *store.DB) { test(t, newBench(t, db)) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b bench) user(id string) chat.User {
	user, err := b.Gateway.Directory.User(b.t.Context(), id)
	must(b.t, err)
	return user
}

func (b bench) code() string {
	code, err := b.Code(b.t.Context(), b.owner.ID, "")
	must(b.t, err)
	return code
}

func (b bench) try(source, code string, want error) access.Device {
	b.t.Helper()
	device, err := b.Redeem(b.t.Context(), Attempt{Code: code, Channel: "test", Source: source}, noTokens)
	if !errors.Is(err, want) {
		b.t.Fatalf("%s got %v, want %v", source, err, want)
	}
	return device
}

// pass moves the stored times back.
func (b bench) pass(d time.Duration) {
	for _, query := range []string{`UPDATE pairing_codes SET expires_at = expires_at - $1`, `UPDATE pairing_counts SET lapses_at = lapses_at - $1`} {
		_, err := b.db.Exec(b.t.Context(), query, d.Milliseconds())
		must(b.t, err)
	}
}

func (b bench) count(table string) int {
	n, err := store.One(b.db.Read(b.t.Context()), store.Column[int], `SELECT COUNT(*) FROM `+table)
	must(b.t, err)
	return n
}

// say runs a command from a source, which is the user's device if they have one there.
func (b bench) say(user chat.User, channel, source, line string) string {
	device, _ := b.Gateway.Directory.Device(b.t.Context(), channel, source)
	call := &action.Call{User: user, DeviceID: device.ID, Message: chat.Message{
		From: chat.Address{Channel: channel, Chat: source}, Sender: chat.Sender{Source: source}, Text: line,
	}}
	command := b.Gateway.Actions.Command(call)
	if command == nil {
		return "for the agent"
	}
	result, err := command.Run(b.t.Context(), call)
	if err != nil {
		return err.Error()
	}
	return action.ForPeople(result)
}

func noTokens(*store.Tx, access.Device) error { return nil }

const wrong = "no code"

func TestCodeWorksOnceAndForFiveMinutes(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		early, late := b.code(), b.code()
		if b.count(`pairing_codes WHERE hash = '`+early+`'`) > 0 {
			t.Fatal("the code is stored as it is")
		}
		b.pass(3 * time.Minute)
		if device := b.try("a", " "+early[:3]+" "+early[3:], nil); device.UserID != b.owner.ID {
			t.Fatalf("got %+v", device)
		}
		b.try("b", early, ErrInvalid)
		b.pass(2 * time.Minute)
		b.try("b", late, ErrExpired)
	})
}

func TestCodeIsReadAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	b := newBench(t, storetest.Open(t))
	for _, form := range []string{"%s %s", "%s-%s", "%s–%s", "%s%s.", `"%s%s"`, "“%s%s”", "<%s%s>"} {
		code := b.code()
		line := "Verify " + fmt.Sprintf(form, code[:3], code[3:])
		if said := b.say(chat.User{}, "test", form, line); !strings.HasPrefix(said, "Device paired successfully!") {
			t.Errorf("%s: got %q", line, said)
		}
	}
}

func TestOnlyOneOfManyGetsInByOneCode(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		code := b.code()
		var racers sync.WaitGroup
		var in atomic.Int32
		for range 8 {
			racers.Go(func() {
				if _, err := b.Redeem(t.Context(), Attempt{Code: code, Channel: "web"}, noTokens); err == nil {
					in.Add(1)
				}
			})
		}
		if racers.Wait(); in.Load() != 1 {
			t.Fatalf("%d got in", in.Load())
		}
	})
}

func TestSourceGetsFiveGuessesUntilTheyLapse(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		for range 5 {
			b.try("a", wrong, ErrInvalid)
		}
		b.pass(13 * time.Minute)
		code := b.code()
		for range 10 { // these are not looked at, so they burn nothing
			b.try("a", code, ErrBlocked)
		}
		b.pass(2 * time.Minute)
		b.try("a", code, nil)
	})
}

func TestOwnerHearsOfEachBurntCodeButNotOfEachGuess(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		for i := range 30 {
			b.try(fmt.Sprint(i), wrong, ErrInvalid)
		}
		b.code()
		for i := range 10 {
			b.try(fmt.Sprint(i), wrong, ErrInvalid)
		}
		if notices, codes := b.count("outbox"), b.count("pairing_codes"); notices != 2 || codes != 0 {
			t.Fatalf("%d notices and %d codes", notices, codes)
		}
	})
}

func TestNoCodeOutlivesTenWrongGuessesOrItsTime(t *testing.T) {
	t.Parallel()
	b := newBench(t, storetest.Open(t))
	proptest.Check(t, func(rt *rapid.T) {
		b.pass(2 * time.Hour)
		before := rapid.IntRange(0, 9).Draw(rt, "guesses before")
		for i := range before {
			b.try(fmt.Sprint("early", i), wrong, ErrInvalid)
		}
		code, guesses, bySource := b.code(), 0, map[int]int{}
		for _, source := range rapid.SliceOfN(rapid.IntRange(0, 2), 0, 14).Draw(rt, "sources") {
			want := ErrBlocked
			if bySource[source]++; bySource[source] <= 5 {
				want = ErrInvalid
				guesses++
			}
			b.try(fmt.Sprint(source), wrong, want)
		}
		age := time.Duration(rapid.SampledFrom([]int{0, 3, 5, 20}).Draw(rt, "minutes")) * time.Minute
		b.pass(age)
		_, err := b.Redeem(t.Context(), Attempt{Code: code, Channel: "test", Source: "honest"}, noTokens)
		if want := before+guesses < 10 && age < CodeLife; (err == nil) != want {
			rt.Fatalf("after %d+%d guesses and %v: %v", before, guesses, age, err)
		}
	})
}

func TestOwnerHearsOfThreeStrangersAnHour(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		for _, step := range []struct {
			after   time.Duration
			source  string
			notices int
		}{{0, "a", 1}, {0, "a", 1}, {0, "b", 2}, {0, "c", 3}, {50 * time.Minute, "d", 3}, {10 * time.Minute, "d", 4}} {
			b.pass(step.after)
			if said := b.say(chat.User{}, "test", step.source, "pair"); !strings.HasPrefix(said, "Ask the owner") || b.count("outbox") != step.notices {
				t.Fatalf("%+v: %q, and %d notices", step, said, b.count("outbox"))
			}
		}
		if b.count("pairing_codes") > 0 {
			t.Fatal("a stranger made a code")
		}
	})
}

func TestCodeSurvivesAFailedSignInAndTheWrongDevice(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		code, err := b.Invite(t.Context(), " Ann\n", "")
		must(t, err)
		if said := b.say(b.owner, "cli", "console", "verify "+code); said != ErrTaken.Error() {
			t.Fatalf("the console got %q", said)
		}
		if _, err := b.Redeem(t.Context(), Attempt{Code: code}, func(*store.Tx, access.Device) error { return context.Canceled }); err == nil {
			t.Fatal("no error")
		}
		if ann := b.user(b.try("a", code, nil).UserID); ann.Name != "Ann" || ann.Rank != chat.Member || b.count("users") != 2 {
			t.Fatalf("got %+v among %d users", ann, b.count("users"))
		}
		if said := b.say(b.owner, "cli", "console", "verify "+b.code()); !strings.HasPrefix(said, "Device paired successfully!") || b.count("devices") != 2 {
			t.Fatalf("the console got %q", said)
		}
	})
}

func TestMemberManagesOnlyTheirOwnDevicesAndUnpairingCancelsTheirCodes(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		owners := b.try("owner's", b.code(), nil)
		invitation, err := b.Invite(t.Context(), "Ann", "")
		must(t, err)
		anns := b.try("ann's", invitation, nil)
		ann := b.user(anns.UserID)
		console, err := b.Gateway.Directory.Device(t.Context(), "cli", "console")
		must(t, err)
		for _, step := range []struct {
			user       chat.User
			line, want string
		}{
			{ann, "devices", "Paired Devices (1):\n  " + anns.ID[:8]},
			{ann, "unpair " + owners.ID, "Unpair failed: No device found"},
			{ann, "devices label " + owners.ID + " mine", "Label failed: No device found"},
			{ann, `unpair ""`, "Unpair failed: No device found"},
			{ann, "devices label " + strings.ToUpper(anns.ID[:8]) + " \"Ann's \x1bphone\"", "labelled: Ann's phone"},
			{b.owner, "devices", "| Ann's phone | Ann (member)"},
			{b.owner, "unpair " + console.ID, "Unpair failed: No device found"},
		} {
			if said := b.say(step.user, "test", "", step.line); !strings.Contains(said, step.want) {
				t.Errorf("%s: got %q, want %q", step.line, said, step.want)
			}
		}
		code := strings.Fields(b.say(ann, "test", "ann's", "pair"))[2]
		_, err = b.Unpair(t.Context(), b.owner, anns.ID)
		must(t, err)
		b.try("thief's", code, ErrInvalid)
	})
}

func TestPrefixOfSeveralDevicesRemovesNone(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		for _, id := range []string{"3f8a2c1d-1", "3f8b0000-2"} {
			must(t, b.db.Write(t.Context(), func(tx *store.Tx) error {
				return b.Gateway.Directory.AddDevice(tx, access.Device{ID: id, UserID: b.owner.ID, Source: id})
			}))
		}
		said := b.say(b.owner, "cli", "console", "unpair 3f8")
		if !strings.Contains(said, "3f8a2c1d | ") || !strings.Contains(said, "3f8b0000 | ") || b.count("devices") != 3 {
			t.Fatalf("got %q", said)
		}
	})
}

func TestUserHoldsABoundedNumberOfCodes(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		for range maxCodes + 5 {
			b.code()
		}
		if n := b.count("pairing_codes"); n != maxCodes {
			t.Fatalf("%d codes", n)
		}
	})
}

func TestOnlyTheOwnersCodeMakesAGuestWithAnAllowanceOfItsOwn(t *testing.T) {
	both(t, func(t *testing.T, b bench) {
		pairTopic := func(maker, topic string) string {
			code, err := b.Code(t.Context(), maker, "")
			must(t, err)
			device, err := b.Redeem(t.Context(), Attempt{Code: code, Channel: "mqtt", Source: topic, Guest: topic}, noTokens)
			must(t, err)
			if user := b.user(device.UserID); user.Rank != chat.Guest {
				t.Fatalf("%s became %+v", topic, user)
			}
			return device.UserID
		}
		sensor := pairTopic(b.owner.ID, "a")
		if pairTopic(b.owner.ID, "b") == sensor {
			t.Error("the owner's topics are one guest")
		}
		if pairTopic(sensor, "c") != sensor {
			t.Error("a guest made another")
		}
		invitation, err := b.Invite(t.Context(), "Ann", "")
		must(t, err)
		ann := b.try("phone", invitation, nil).UserID
		if pairTopic(ann, "d") != pairTopic(ann, "e") {
			t.Error("a member made two guests")
		}
	})
}
