package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A sample is one conversation of LoCoMo, with its questions.
type sample struct {
	Conversation map[string]json.RawMessage
	QA           []question
}

type question struct {
	Question string
	Evidence []string
	Category int
}

type turn struct {
	Speaker, Text string
	ID            string `json:"dia_id"`
	at            time.Time
}

func (t turn) message() string { return t.Speaker + ": " + t.Text }

// turns lists the turns of all sessions in order.
func (s sample) turns() (all []turn, err error) {
	var sessions []int
	for key := range s.Conversation {
		if n, err := strconv.Atoi(strings.TrimPrefix(key, "session_")); err == nil {
			sessions = append(sessions, n)
		}
	}
	slices.Sort(sessions)
	for _, n := range sessions {
		key := fmt.Sprint("session_", n)
		var turns []turn
		if err := json.Unmarshal(s.Conversation[key], &turns); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		at, err := time.ParseInLocation(`"3:04 pm on 2 January, 2006"`, string(s.Conversation[key+"_date_time"]), time.Local)
		if err != nil {
			return nil, fmt.Errorf("%s_date_time: %w", key, err)
		}
		for _, t := range turns {
			t.at = at
			all = append(all, t)
		}
	}
	return all, nil
}

func cleanID(id string) string { return regexp.MustCompile(`(\D)0+(\d)`).ReplaceAllString(id, "$1$2") }

// recall is the share of a question's evidence that was found. found has a key for every turn.
func (q question) recall(found map[string]bool) float64 {
	ids := strings.Fields(strings.ReplaceAll(cleanID(strings.Join(q.Evidence, " ")), ";", " "))
	if len(ids) == 0 {
		return 1
	}
	slices.Sort(ids)
	var known, hits float64
	for _, id := range slices.Compact(ids) {
		if hit, ok := found[id]; hit {
			known, hits = known+1, hits+1
		} else if ok {
			known++
		}
	}
	return hits / max(known, 1)
}
