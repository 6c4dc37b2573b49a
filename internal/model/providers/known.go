package providers

import (
	_ "embed"
	"fmt"
	"path"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
)

//go:embed known.tsv
var table string

// listed finds a model in the table. window is the configured one, or 0.
//
// A Price has no tiers, so the window ends where the first tier does. A larger
// configured window makes every token count at the higher price.
func listed(id string, window int) (info model.Info, ok bool) {
	id = canonical(id)
	for line := range strings.Lines(table) {
		name, row, _ := strings.Cut(line, "\t")
		if canonical(name) != id {
			continue
		}
		var in, out, read, write, factor float64
		var tier int
		if _, err := fmt.Sscan(row, &info.Window, &info.MaxOutput, &info.Vision, &in, &out, &read, &write, &tier, &factor); err != nil {
			continue // a comment
		}
		if tier > 0 && window <= tier {
			info.Window, factor = min(info.Window, tier), 1
		}
		info.Price = model.Price{In: chat.USD(in * factor), Out: chat.USD(out * factor), CacheRead: chat.USD(read * factor), CacheWrite: chat.USD(write * factor)}
		return info, true
	}
	return model.Info{}, false
}

// canonical makes "anthropic/claude-haiku-4.5" and "claude-haiku-4-5-20251001" the same.
func canonical(id string) string {
	id = strings.ReplaceAll(strings.ToLower(path.Base(id)), ".", "-")
	if undated := strings.TrimRight(id, "0123456789"); len(id)-len(undated) == len("20060102") {
		return strings.TrimSuffix(undated, "-")
	}
	return id
}
