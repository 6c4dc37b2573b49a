package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/ledongthuc/pdf"

	"claw/internal/process"
	"claw/internal/text"
)

const (
	pdfJob    = "pdf"
	pdfTime   = time.Minute
	pdfMemory = 512 << 20
)

func readPDF(ctx context.Context, data []byte) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, pdfTime, errors.New("the PDF takes more than a minute to read"))
	defer cancel()
	cmd, err := process.Helper(pdfJob)
	if err != nil {
		return "", err
	}
	words, problem := &process.Output{Limit: MaxSize}, &process.Output{Limit: 400}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(data), words, problem
	switch err := process.Run(ctx, cmd); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case cmd.ProcessState.ExitCode() == process.HelperFailed:
		return "", errors.New("the PDF cannot be read: " + text.Line(problem.String(), 200))
	case err != nil:
		return "", fmt.Errorf("the PDF cannot be read: its reader failed (%w)", err)
	}
	if content := strings.TrimSpace(words.String()); content != "" {
		return content, nil
	}
	return "", errors.New("the PDF holds no text; it may be a scan")
}

// ServeHelper reads a PDF and exits, if this process was started for that.
func ServeHelper() {
	process.Serve(pdfJob, func([]string) error {
		out := os.Stdout
		os.Stdout = nil // the parser prints remarks
		debug.SetMaxStack(16 << 20)
		debug.SetMemoryLimit(pdfMemory / 2)
		go watchMemory()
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
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > pdfMemory {
			process.Fail(fmt.Errorf("it needs more than %d MB of memory", pdfMemory>>20))
		}
	}
}

// attempt turns the parser's way of reporting damage into an error.
func attempt(parse func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	return parse()
}

func writePages(out io.Writer, data []byte) error {
	data = data[max(0, bytes.Index(data, []byte("%PDF-"))):]
	if bytes.HasPrefix(data, []byte("%PDF-2.")) { // the parser refuses the number, and reads the format
		copy(data, "%PDF-1.7")
	}
	return attempt(func() error {
		file, err := pdf.NewReader(bytes.NewReader(data), int64(len(data)))
		if errors.Is(err, pdf.ErrInvalidPassword) {
			return errors.New("it needs a password")
		} else if err != nil {
			return err
		}
		number, fonts := 0, map[string]*font{}
		return eachPage(file.Trailer().Key("Root").Key("Pages"), 0, func(page pdf.Page) error {
			number++
			t := typesetter{fonts: fonts}
			if err := attempt(func() error { t.read(page.V.Key("Contents"), page.Resources(), 0); return nil }); err != nil {
				fmt.Fprintf(&t.out, "\n[Page %d could not be read to its end.]", number)
			}
			_, err := io.WriteString(out, t.String()+"\n\n")
			return err
		})
	})
}

func eachPage(node pdf.Value, depth int, visit func(pdf.Page) error) error {
	kids := node.Key("Kids")
	if kids.IsNull() {
		return visit(pdf.Page{V: node})
	} else if depth > 64 {
		return errors.New("its pages contain themselves")
	}
	for i := range kids.Len() {
		if err := eachPage(kids.Index(i), depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}
