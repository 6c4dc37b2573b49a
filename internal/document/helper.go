package document

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"claw/internal/process"
	"claw/internal/text"
)

const (
	job       = "document"
	maxTime   = time.Minute
	maxMemory = 512 << 20
)

// parse has a child process read a "page" or a "PDF". address is where a page came from.
func parse(ctx context.Context, kind string, content io.Reader, address string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, fmt.Errorf("the %s takes more than a minute to read", kind))
	defer cancel()
	cmd, err := process.Helper(job, kind, text.Clean(text.Head(address, 8<<10)))
	if err != nil {
		return "", err
	}
	words, problem := &process.Output{Limit: MaxSize}, &process.Output{Limit: 400}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = content, words, problem
	switch err := process.Run(ctx, cmd); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case cmd.ProcessState.ExitCode() == process.HelperFailed:
		return "", fmt.Errorf("the %s cannot be read: %s", kind, text.Line(problem.String(), 200))
	case err != nil:
		return "", fmt.Errorf("the %s cannot be read: its reader failed (%w)", kind, err)
	}
	return strings.TrimSpace(words.String()), nil
}

// ServeHelper reads a document and exits, if this process was started for that.
func ServeHelper() {
	process.Serve(job, func(args []string) error {
		out := os.Stdout
		os.Stdout = nil // the PDF parser prints remarks
		debug.SetMaxStack(16 << 20)
		debug.SetMemoryLimit(maxMemory)
		go watchMemory()
		switch {
		case len(args) != 2:
			return errors.New("want a kind and an address")
		case args[0] == "page":
			return writeMarkdown(out, os.Stdin, args[1])
		}
		data, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		return writePages(out, data)
	})
}

func watchMemory() {
	var memory runtime.MemStats
	for range time.Tick(20 * time.Millisecond) {
		runtime.ReadMemStats(&memory)
		if memory.HeapAlloc > maxMemory {
			process.Fail(fmt.Errorf("it needs more than %d MB of memory", maxMemory>>20))
		}
	}
}
