// Bench times Claw's features through the interfaces that users call, and prints a table.
//
//	go run ./bench [PATTERN]
//
// The measurements are the Go benchmarks of this folder. Each runs the built
// programs against stand-ins on loopback, and reports figures of its own.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	pattern := "."
	if len(os.Args) > 1 {
		pattern = os.Args[1]
	}
	cmd := exec.Command("go", "test", "-run=^$", "-bench="+pattern, "-benchtime=1x", "-cpu=2", "-timeout=1h", "claw/bench")
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| what | figures |\n|---|---|")
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if row, ok := tabulate(lines.Text()); ok {
			fmt.Println(row)
		} else {
			fmt.Fprintln(os.Stderr, lines.Text())
		}
	}
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
}

// tabulate turns "BenchmarkName-2  1  5 ns/op  0.4 p50-ms" into a row.
func tabulate(line string) (row string, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 4 || fields[1] != "1" || !strings.HasPrefix(fields[0], "Benchmark") {
		return "", false
	}
	var figures []string
	for i := 2; i+1 < len(fields); i += 2 {
		if fields[i+1] != "ns/op" {
			figures = append(figures, fields[i]+" "+fields[i+1])
		}
	}
	name := strings.TrimSuffix(strings.TrimPrefix(fields[0], "Benchmark"), "-2")
	return fmt.Sprintf("| %s | %s |", name, strings.Join(figures, ", ")), true
}
