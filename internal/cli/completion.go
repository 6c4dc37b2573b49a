package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCommand) Run() error {
	_, err := fmt.Println(map[string]string{
		"bash": `_claw() { COMPREPLY=($("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}")); }
complete -o default -F _claw claw claw-cli`,
		"zsh": `_claw() {
  local -a found=(${(f)"$($words[1] __complete "${(@)words[2,CURRENT]}")"})
  (( $#found )) && compadd -a found || _files
}
compdef _claw claw claw-cli`,
		"fish": `complete -c claw -f -a '(claw __complete (commandline -opc)[2..] (commandline -ct | string collect -a))'
complete -c claw -F -n '__fish_seen_subcommand_from upload download backup restore skills'
complete -c claw-cli -w claw`,
	}[c.Shell])
	return err
}

// completeCommand prints the words that the last of its arguments may become.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

func (c completeCommand) Run(parsed *kong.Context) error {
	node, last := parsed.Model.Node, ""
	for _, word := range c.Words {
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == last }); i >= 0 {
			node = node.Children[i]
		}
		last = word
	}
	var words []string
	for _, child := range node.Children {
		if !child.Hidden {
			words = append(words, child.Name)
		}
	}
	for _, argument := range node.Positional {
		words = append(words, argument.EnumSlice()...)
	}
	if strings.HasPrefix(last, "-") {
		words = append(words, "--help")
		for _, flag := range node.Flags {
			words = append(words, "--"+flag.Name)
		}
	}
	for _, word := range slices.Compact(words) {
		if word != "" && strings.HasPrefix(word, last) {
			fmt.Println(word)
		}
	}
	return nil
}
