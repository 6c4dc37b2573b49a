package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/internal/action"
	"claw/internal/text"
)

const (
	maxMatches = 5  // tools that a search shows with their schemas
	maxNamed   = 50 // and that it shows at all
)

type match struct {
	*sdk.Tool
	server string
	score  int
}

// search shows the best tools whole or, where none fits, all of them in a line each. A server that is down is named.
func search(ctx context.Context, servers []*server, query string) (string, error) {
	lists, failures := make([][]*sdk.Tool, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() { lists[i], failures[i] = s.tools(ctx) })
	}
	asking.Wait()
	if !slices.Contains(failures, nil) {
		return "", errors.Join(failures...)
	}

	var all []match
	words := strings.FieldsFunc(strings.ToLower(text.Head(query, 500)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i, tools := range lists {
		for _, tool := range tools {
			all = append(all, match{tool, servers[i].name, score(tool, query, words)})
		}
	}
	slices.SortStableFunc(all, func(a, b match) int { return b.score - a.score })
	lines := describe(all)
	if err := errors.Join(failures...); err != nil {
		lines = append(lines, "Not reached: "+err.Error())
	}
	return cmp.Or(strings.TrimSpace(strings.Join(lines, "\n")), "There are no tools."), nil
}

// describe takes the best match first.
func describe(all []match) (lines []string) {
	for i, m := range all {
		switch {
		case all[0].score == 0:
			lines = append(lines, fmt.Sprintf("%s: %s - %s", m.server, m.Name, text.Line(m.Description, 80)))
		case m.score == 0 || i == maxNamed:
			return lines
		case i < maxMatches:
			lines = append(lines, fmt.Sprintf("server: %s\ntool: %s\n%s\narguments: %s\n", m.server, m.Name, text.Head(m.Description, 4000), action.ForModel(m.InputSchema)))
		default:
			lines = append(lines, fmt.Sprintf("Also %s: %s", m.server, m.Name))
		}
	}
	return lines
}

// score puts the very name first, and counts a word in the name three times. Longer words say more.
func score(tool *sdk.Tool, query string, words []string) (points int) {
	if strings.EqualFold(tool.Name, strings.TrimSpace(query)) {
		points = 1000
	}
	name, about := strings.ToLower(tool.Name), strings.ToLower(tool.Title+" "+tool.Description)
	for _, word := range words {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		if strings.Contains(name, word) {
			points += 3 * len(word)
		} else if strings.Contains(about, word) {
			points += len(word)
		}
	}
	return points
}
