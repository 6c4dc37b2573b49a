// Claw is a self-hosted AI agent gateway, and its command-line client.
package main

import (
	"os"
	_ "time/tzdata" // for machines and containers that have none

	"claw/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
