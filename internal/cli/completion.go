package cli

import "fmt"

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCommand) Run(*env) error {
	_, err := fmt.Println(map[string]string{
		"bash": `_claw() { COMPREPLY=($("$1" __completeNoDesc "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:')); }
complete -o default -F _claw claw claw-cli`,
		"zsh": `_claw() {
  local -a found=(${(f)"$($words[1] __completeNoDesc "${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:')"})
  (( $#found )) && compadd -a found || _files
}
compdef _claw claw claw-cli`,
		"fish": `complete -c claw -f -a '(claw __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null | string match -v ":*")'
complete -c claw -F -n '__fish_seen_subcommand_from upload download backup restore skills'
complete -c claw-cli -w claw`,
	}[c.Shell])
	return err
}
