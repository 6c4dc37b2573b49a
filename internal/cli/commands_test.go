package cli

import (
	"testing"

	"github.com/alecthomas/kong"
)

func TestEveryCommandParsesAloneAsItDoesAmongTheOthers(t *testing.T) {
	for _, command := range kong.Must(new(commands)).Model.Children {
		root, _ := grammar([]string{command.Name})
		if alone := kong.Must(root).Model.Children; !command.Hidden && (len(alone) != 1 || alone[0].Summary() != command.Summary()) {
			t.Errorf("%s: its grammar has %d commands, first %q", command.Name, len(alone), alone[0].Summary())
		}
	}
}
