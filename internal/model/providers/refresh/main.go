// Refresh rewrites the table of known models from a checkout of
// github.com/charmbracelet/catwalk. Run it in the project's root:
//
//	go run ./internal/model/providers/refresh PATH/TO/catwalk
//
// It keeps the rows above the line that starts with "# From catwalk".
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const (
	table   = "internal/model/providers/known.tsv"
	divider = "# From catwalk"
)

type entry struct {
	ID        string  `json:"id"`
	Window    int     `json:"context_window"`
	MaxOutput int     `json:"default_max_tokens"`
	Vision    bool    `json:"supports_attachments"`
	In        float64 `json:"cost_per_1m_in"`
	Out       float64 `json:"cost_per_1m_out"`
	// Which of these two is the price of reading the cache differs from row to row.
	InCached  float64 `json:"cost_per_1m_in_cached"`
	OutCached float64 `json:"cost_per_1m_out_cached"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run ./internal/model/providers/refresh PATH/TO/catwalk")
	}
	if err := refresh(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func refresh(catwalk string) error {
	old, err := os.ReadFile(table)
	if err != nil {
		return err
	}
	kept, _, _ := bytes.Cut(old, []byte(divider))
	out := fmt.Appendf(kept, "%s (github.com/charmbracelet/catwalk, MIT licence). The refresh command rewrites all below.\n", divider)
	for _, vendor := range []string{"anthropic", "openai", "gemini", "deepseek"} {
		data, err := os.ReadFile(filepath.Join(catwalk, "internal/providers/configs", vendor+".json"))
		var file struct{ Models []entry }
		if err == nil {
			err = json.Unmarshal(data, &file)
		}
		if err == nil && len(file.Models) == 0 {
			err = errors.New("it lists no models")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", vendor, err)
		}
		for _, e := range file.Models {
			if e.In > 0 && e.Out > 0 { // a missing price must not read as free
				out = append(out, e.row()...)
			}
		}
	}
	return os.WriteFile(table, out, 0o644)
}

func (e entry) row() string {
	read := e.In
	for _, price := range []float64{e.InCached, e.OutCached} {
		if price > 0 {
			read = min(read, price)
		}
	}
	// Catwalk has no price tiers. These are the vendors' own, rounded up to one factor.
	tier, factor := 0, 1
	switch {
	case strings.HasPrefix(e.ID, "gpt-") && e.Window == 1_050_000:
		tier, factor = 272_000, 2
	case strings.HasPrefix(e.ID, "gemini-") && !strings.Contains(e.ID, "flash"), strings.HasPrefix(e.ID, "claude-") && e.Window <= 200_000:
		tier, factor = 200_000, 2
	}
	return fmt.Sprintf("%s\t%d\t%d\t%t\t%.6g\t%.6g\t%.6g\t%.6g\t%d\t%d\n",
		e.ID, e.Window, e.MaxOutput, e.Vision, e.In, e.Out, read, max(e.In, e.InCached), tier, factor)
}
