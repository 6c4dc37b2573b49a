package cli

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

type sample struct {
	Name      string   `arg:""`
	Rest      []string `arg:"" optional:""`
	SessionID string   `xor:"session"`
	Fresh     bool     `xor:"session"`
	HasParent *bool
}

func (sample) Run(*env) error { return nil }

func TestALineFillsItsCommand(t *testing.T) {
	for line, want := range map[string]any{
		"a":                          sample{Name: "a"},
		"a --session-id s b c":       sample{Name: "a", Rest: []string{"b", "c"}, SessionID: "s"},
		"a --has-parent false":       sample{Name: "a", HasParent: new(false)},
		"a --has-parent --fresh":     sample{Name: "a", HasParent: new(true), Fresh: true},
		"":                           "NAME is missing",
		"a --has-parent maybe":       "must be true or false",
		"a --fresh --session-id one": "were all set",
	} {
		var grammar struct {
			Sample sample `cmd:""`
		}
		root := declare(nil, &cobra.Command{Use: "claw", SilenceErrors: true, SilenceUsage: true}, reflect.ValueOf(&grammar).Elem())
		root.SetArgs(spellOut(root, strings.Fields("sample "+line)))
		err := root.Execute()
		right := reflect.DeepEqual(grammar.Sample, want)
		if problem, bad := want.(string); bad {
			right = strings.Contains(fmt.Sprint(err), problem)
		}
		if !right {
			t.Errorf("%q gave %+v, %v", line, grammar.Sample, err)
		}
	}
}

// One use of text/template, or of reflect's methods by name, would add megabytes to the program and to an idle gateway.
func TestTheLinkerCanDropUnusedMethods(t *testing.T) {
	graph, err := exec.Command("go", "build", "-ldflags=-s -w -dumpdep", "-o", t.TempDir(), "claw/cmd/claw").CombinedOutput()
	if err != nil || !strings.Contains(string(graph), "-> main.main") {
		t.Fatalf("go build: %v", err)
	}
	for line := range strings.Lines(string(graph)) {
		if strings.Contains(line, "<ReflectMethod>") {
			t.Fatalf("every method is kept because of: %s", line)
		}
	}
}
