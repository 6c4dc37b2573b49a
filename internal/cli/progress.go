package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"claw/internal/text"
)

// A progress is a bar on stderr, if that is a terminal.
type progress struct {
	name        string
	done, total int64
	shown       bool
	drawn       time.Time
}

func newProgress(name string, total int64) *progress {
	return &progress{name: text.Line(name, 20), total: total, shown: isTerminal(os.Stderr)}
}

// track starts the bar anew, and moves it as r is read.
func (p *progress) track(r io.Reader) io.Reader {
	if !p.shown {
		return r
	}
	p.done = 0
	return io.TeeReader(r, p)
}

func (p *progress) Write(piece []byte) (int, error) {
	const width = 24
	p.done += int64(len(piece))
	if p.done >= p.total || time.Since(p.drawn) > 100*time.Millisecond {
		p.drawn = time.Now()
		percent := min(100, 100*p.done/max(p.total, 1))
		filled := int(percent) * width / 100
		fmt.Fprintf(os.Stderr, "\r%s %s%s %3d%% of %s", p.name, strings.Repeat("█", filled), strings.Repeat("░", width-filled), percent, humanize.IBytes(uint64(p.total)))
	}
	return len(piece), nil
}

func (p *progress) end() {
	if p.shown {
		fmt.Fprintln(os.Stderr)
	}
}
