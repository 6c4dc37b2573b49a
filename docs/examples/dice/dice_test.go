package dice

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"claw/internal/action"
	"claw/internal/chat"
)

func TestTheExampleDoesWhatItsPageSays(t *testing.T) {
	page, _ := os.ReadFile("../../extending.md")
	if code, err := os.ReadFile("dice.go"); err != nil || !strings.Contains(string(page), string(code)) {
		t.Fatalf("extending.md does not show dice.go as it is (%v)", err)
	}
	registry := action.NewRegistry(nil)
	registry.Add(Action())
	call := &action.Call{User: chat.User{Name: "Ada", Rank: chat.Guest}}
	for line, want := range map[string]string{
		"/roll 6":           `^Ada rolled [1-6]\.$`,
		"tool roll sides=6": `^\[OK\] roll: Ada rolled [1-6]\.$`,
		"tool roll sides=1": `^\[FAIL\] roll: a die has at least 2 sides$`,
	} {
		call.Message.Text = line
		if got, err := registry.Command(call).Run(t.Context(), call); !regexp.MustCompile(want).MatchString(action.ForPeople(got)) {
			t.Errorf("%s: got %v, %v", line, got, err)
		}
	}
	if got, err := registry.Tool(call, "roll", `{"sides":6}`).Run(t.Context(), call); !strings.HasPrefix(action.ForModel(got), `{"player":"Ada","rolled":`) {
		t.Errorf("the model gets %v, %v", got, err)
	}
}
