package memory

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/russian"
	"golang.org/x/text/unicode/norm"
)

// words splits text into lower-case runs of letters and digits. A run also ends where an unspaced script begins or ends.
func words(s string) []string {
	s = strings.ToLower(norm.NFKC.String(s))
	s = strings.ReplaceAll(strings.ReplaceAll(s, "’", "'"), "n't", " ")
	var all []string
	start, dense := -1, false
	for i, r := range s + " " {
		if start >= 0 && continuesLetter(r) {
			continue
		}
		letter := unicode.IsLetter(r) || unicode.IsDigit(r)
		if start >= 0 && (!letter || unspaced(r) != dense) {
			all, start = append(all, s[start:i]), -1
		}
		if letter && start < 0 {
			start, dense = i, unspaced(r)
		}
	}
	return all
}

// continuesLetter reports whether r is an accent or a vowel sign of the letter before it.
func continuesLetter(r rune) bool {
	return r >= utf8.RuneSelf && unicode.IsMark(r) && !unicode.Is(unicode.Variation_Selector, r)
}

// unspaced reports whether r's script puts no spaces between words or, as Korean, before their particles.
func unspaced(r rune) bool {
	return r >= utf8.RuneSelf && (r == 'ー' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// terms is what words are searched by: the stems of all but the commonest, and in unspaced scripts each pair of characters.
func terms(words []string) []string {
	all := make([]string, 0, len(words))
	for _, word := range words {
		switch first, _ := utf8.DecodeRuneInString(word); {
		case unspaced(first):
			all = append(all, pairs([]rune(word))...)
		case unicode.Is(unicode.Cyrillic, first):
			all = append(all, plain(stem(word, russian.Stem)))
		case !isStopWord(word):
			all = append(all, stem(regular(plain(word)), english.Stem))
		}
	}
	return all
}

func pairs(run []rune) (all []string) {
	for i, r := range run {
		if len(run) == 1 || unicode.In(r, unicode.Han, unicode.Hangul) { // one character can be a word
			all = append(all, string(r))
		}
		if i > 0 {
			all = append(all, string(run[i-1:i+1]))
		}
	}
	return all
}

func stem(word string, language func(*snowballstem.Env) bool) string {
	env := snowballstem.NewEnv(word)
	language(env)
	return env.Current()
}

// plain drops the accents and vowel points that people often leave out.
func plain(word string) string {
	if utf8.RuneCountInString(word) == len(word) { // ASCII
		return word
	}
	word = strings.ReplaceAll(strings.ReplaceAll(norm.NFD.String(word), "ß", "ss"), "ς", "σ")
	return strings.Map(func(r rune) rune {
		if r < '\u0700' && unicode.Is(unicode.Mn, r) { // Latin to Arabic; the marks of later scripts are letters
			return -1
		}
		return r
	}, word)
}

const (
	// maxRepeats is how often a term counts in one chunk.
	maxRepeats  = 3
	tokenLength = 11 // of five bits each
)

// token is what the full-text index holds for the nth occurrence of a term in a chunk.
// No two spaces share a token, so a search never reads another space's entries.
func token(space, term string, nth int) string {
	return digest(space + " " + term + string(rune(nth)))[:tokenLength]
}

func tokens(space string, terms []string) string {
	all, seen := make([]string, 0, len(terms)), make(map[string]int, len(terms))
	for _, term := range terms {
		seen[term]++
		if seen[term] <= maxRepeats {
			all = append(all, token(space, term, seen[term]))
		}
	}
	return strings.Join(all, " ")
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base32.HexEncoding.EncodeToString(sum[:10])
}
