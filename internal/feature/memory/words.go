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
		if unicode.IsMark(r) && start >= 0 && !unicode.Is(unicode.Variation_Selector, r) {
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

// unspaced reports whether r's script puts no spaces between words or, as Korean, before their particles.
func unspaced(r rune) bool {
	return r >= utf8.RuneSelf && (r == 'ー' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// terms is what text is searched by: the stems of its words but the commonest, and in unspaced scripts each pair of characters.
func terms(s string) []string {
	var all []string
	for _, word := range words(s) {
		switch first, _ := utf8.DecodeRuneInString(word); {
		case unspaced(first):
			all = appendPairs(all, []rune(word))
		case unicode.Is(unicode.Cyrillic, first):
			all = append(all, plain(stem(word, russian.Stem)))
		case !isStopWord(word):
			all = append(all, stem(regular(plain(word)), english.Stem))
		}
	}
	return all
}

func appendPairs(all []string, run []rune) []string {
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
	return strings.Map(func(r rune) rune {
		if r < '\u0700' && unicode.Is(unicode.Mn, r) { // Latin to Arabic; the marks of later scripts are letters
			return -1
		}
		return r
	}, strings.ReplaceAll(strings.ReplaceAll(norm.NFD.String(word), "ß", "ss"), "ς", "σ"))
}

// maxRepeats is how often a term counts in one chunk.
const maxRepeats = 3

// token is what the full-text index holds for the nth occurrence of a term in a chunk.
// No two spaces share a token, so a search never reads another space's entries.
func token(space, term string, nth int) string {
	return digest(space + " " + term + string(rune(nth)))[:11]
}

func tokens(space string, terms []string) string {
	var all []string
	seen := map[string]int{}
	for _, term := range terms {
		if seen[term]++; seen[term] <= maxRepeats {
			all = append(all, token(space, term, seen[term]))
		}
	}
	return strings.Join(all, " ")
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base32.HexEncoding.EncodeToString(sum[:10])
}
