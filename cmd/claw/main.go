// Claw is a self-hosted AI agent gateway, and its command-line client.
package main

import (
	"os"
	_ "time/tzdata" // for machines and containers that have none

	"claw/internal/cli"
	"claw/internal/document"
	"claw/internal/sandbox"
)

func main() {
	// Claw runs copies of itself to read a PDF and to confine a command. These return in any other process.
	document.ServeHelper()
	sandbox.ServeHelper()
	os.Exit(cli.Main(os.Args[1:]))
}
