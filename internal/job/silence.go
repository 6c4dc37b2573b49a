package job

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// NothingToTell is a Kind's Silence, and Unattended ends the Instructions that go with it.
	NothingToTell = "NOTHING_TO_TELL"
	Unattended    = "Nobody can answer questions. Your answer is sent to the user; if they would want to hear nothing this time, answer only " + NothingToTell + "."
)

const (
	sentenceEnds = ".!?—–-。"
	clauseEnds   = sentenceEnds + ":;,"
)

// silent reports whether an answer is the word for "nothing to tell", however it is dressed: as its first sentence, or
// as its last clause after some thinking aloud. One that mentions the word, or gives it for one item of a list, is not.
func silent(answer, word string) bool {
	if word == "" {
		return false
	}
	tagsAndFences := regexp.MustCompile("</?[a-z]+>|```[a-z]*\n")
	lines := pieces(tagsAndFences.ReplaceAllString(answer, "\n"), "\n")
	if len(lines) == 0 {
		return false
	}
	first, last := pieces(lines[0], sentenceEnds)[0], lines[len(lines)-1]
	marker, _, _ := strings.Cut(strings.TrimSpace(last), " ")
	if isListItem := strings.Trim(marker, "-*•0123456789.)") == ""; !isListItem {
		clauses := pieces(last, clauseEnds)
		last = clauses[len(clauses)-1]
	}
	return letters(first) == letters(word) || letters(last) == letters(word)
}

// pieces cuts a text at marks, and keeps those pieces that say something.
func pieces(s, marks string) []string {
	all := strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(marks, r) })
	return slices.DeleteFunc(all, func(piece string) bool { return letters(piece) == "" })
}

// letters is the letters and digits of a text, in upper case.
func letters(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToUpper(r)
		}
		return -1
	}, s)
}
