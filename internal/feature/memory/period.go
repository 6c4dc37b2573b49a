package memory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A period is the days that a query speaks of. The zero period is none.
type period struct {
	from, to time.Time
	yearly   bool // no year was named
}

// periodOf finds a date among a query's words: "7 May 2023", "in June", "2023-05-07", "yesterday", "last week".
func periodOf(query []string, now time.Time) period {
	year, month, day := dateIn(query, now.Year())
	p := period{yearly: year == 0}
	p.from = time.Date(cmp.Or(year, now.Year()), time.Month(max(month, 1)), max(day, 1), 0, 0, 0, 0, now.Location())
	switch {
	case day != 0:
		p.to = p.from.AddDate(0, 0, 1)
	case month != 0:
		p.to = p.from.AddDate(0, 1, 0)
	case year != 0:
		p.to = p.from.AddDate(1, 0, 0)
	default:
		return recentPeriod(query, now)
	}
	return p
}

// dateIn returns the parts of the first date among some words, and 0 for those that are not named.
func dateIn(query []string, thisYear int) (year, month, day int) {
	word := func(i int) string {
		if i < 0 || i >= len(query) {
			return ""
		}
		return query[i]
	}
	number := func(i, least, most int) int {
		if n, _ := strconv.Atoi(strings.TrimRight(word(i), "stndrh")); n >= least && n <= most { // "7th" too
			return n
		}
		return 0
	}
	yearAt := func(i int) int { return number(i, 1970, thisYear) }
	dayAt := func(i int) int { return number(i, 1, 31) }
	for i := range query {
		switch {
		case year == 0 && yearAt(i) != 0:
			year = yearAt(i)
			if following := number(i+1, 1, 12); month == 0 && following != 0 {
				month, day = following, dayAt(i+2)
			}
		case month == 0 && monthOf(word(i)) != 0:
			day = max(dayAt(i-1), dayAt(i+1))
			if word(i-1) == "of" {
				day = max(day, dayAt(i-2))
			}
			isVerb := word(i) == "may" && day == 0 && yearAt(i+1) == 0 && word(i-1) != "in"
			if !isVerb {
				month = monthOf(word(i))
			}
		}
	}
	return year, month, day
}

func recentPeriod(query []string, now time.Time) period {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	daysAgo := func(first, last int) period {
		return period{from: today.AddDate(0, 0, -first), to: today.AddDate(0, 0, 1-last)}
	}
	sinceMonday := (int(now.Weekday()) + 6) % 7
	switch phrase := strings.Join(query, " "); {
	case slices.Contains(query, "yesterday"):
		return daysAgo(1, 1)
	case slices.Contains(query, "today"):
		return daysAgo(0, 0)
	case strings.Contains(phrase, "this week"):
		return daysAgo(sinceMonday, 0)
	case strings.Contains(phrase, "last week"):
		return daysAgo(sinceMonday+7, sinceMonday+1)
	case strings.Contains(phrase, "last month"):
		first := today.AddDate(0, 0, 1-today.Day())
		return period{from: first.AddDate(0, -1, 0), to: first}
	}
	return period{}
}

func monthOf(word string) int {
	return 1 + slices.Index([]string{
		"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
	}, word)
}

// holds is 1 for a time in the period, and fades over the days after it, when people still tell of it.
func (p period) holds(t time.Time) float32 {
	if p.yearly {
		years := t.Year() - p.from.Year()
		if p.from.AddDate(years, 0, 0).After(t) {
			years--
		}
		p.from, p.to = p.from.AddDate(years, 0, 0), p.to.AddDate(years, 0, 0)
	}
	const fade = 14 * 24 * time.Hour
	switch {
	case p.from.IsZero() || t.Before(p.from):
		return 0
	case t.Before(p.to):
		return 1
	}
	return 0.7 * max(0, 1-float32(t.Sub(p.to))/float32(fade))
}
