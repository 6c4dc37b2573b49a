package cli

type clientCommands struct{}

// grammar returns what to parse a command line with, and the line without its aliases.
func grammar(args []string) (any, []string) { return new(commands), args }
