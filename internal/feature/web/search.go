package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"claw/internal/action"
	"claw/internal/text"
)

const (
	maxResults = 8
	maxQuery   = 400 // letters; Brave and Tavily take no more
)

type searchArgs struct {
	Query string `json:"query"`
}

func (a searchArgs) Check() error {
	if n := len([]rune(strings.TrimSpace(a.Query))); n == 0 || n > maxQuery {
		return fmt.Errorf("query must have 1 to %d characters", maxQuery)
	}
	return nil
}

type result struct{ Title, URL, Description, Content string }

func (t *tools) search(ctx context.Context, _ *action.Call, args searchArgs) (any, error) {
	request, err := t.searchRequest(strings.TrimSpace(args.Query))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	// The owner chose this address, so it may be private. A redirect would take the key elsewhere.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var answer struct {
		Results []result
		Web     struct{ Results []result } // Brave's
	}
	got, err := t.download(ctx, client, request)
	if err == nil && json.Unmarshal(got.body, &answer) != nil {
		err = errors.New("the answer is not a list of results in JSON")
	}
	if err != nil {
		hint := "its api_key and quota"
		if t.config.Search == "searxng" {
			hint = "search_url, and that search.formats in its settings.yml has json"
		}
		return nil, fmt.Errorf("%s: %w; the owner can check %s", t.config.Search, err, hint)
	}
	results := slices.Concat(answer.Results, answer.Web.Results)
	if len(results) == 0 {
		return "Nothing was found.", nil
	}
	var entries []string
	for i, r := range results[:min(len(results), maxResults)] {
		entries = append(entries, fmt.Sprintf("%d. %s\n%s\n%s", i+1, plain(r.Title, 200), text.Line(r.URL, 2000), plain(r.Description+r.Content, 600)))
	}
	return untrusted(t.config.Search, strings.Join(entries, "\n\n")), nil
}

func plain(s string, limit int) string {
	return text.Line(html.UnescapeString(strings.NewReplacer("<strong>", "", "</strong>", "").Replace(s)), limit)
}

func (t *tools) searchRequest(query string) (request *http.Request, err error) {
	switch t.config.Search {
	case "brave":
		values := url.Values{"q": {query}, "count": {strconv.Itoa(maxResults)}}
		request, err = http.NewRequest(http.MethodGet, cmp.Or(t.config.SearchURL, "https://api.search.brave.com")+"/res/v1/web/search?"+values.Encode(), nil)
		if err == nil {
			request.Header.Set("X-Subscription-Token", t.config.APIKey)
		}
	case "tavily":
		body, _ := json.Marshal(map[string]any{"query": query, "max_results": maxResults}) // plain data always encodes
		request, err = http.NewRequest(http.MethodPost, cmp.Or(t.config.SearchURL, "https://api.tavily.com")+"/search", bytes.NewReader(body))
		if err == nil {
			request.Header.Set("Authorization", "Bearer "+t.config.APIKey)
			request.Header.Set("Content-Type", "application/json")
		}
	case "searxng":
		values := url.Values{"q": {query}, "format": {"json"}}
		request, err = http.NewRequest(http.MethodGet, strings.TrimSuffix(t.config.SearchURL, "/search")+"/search?"+values.Encode(), nil)
	default:
		err = errors.New(`no search service is set up; the owner can set [web].search to "brave", "tavily" or "searxng" in config.toml`)
	}
	return request, err
}
