package memory

import (
	"cmp"
	"strings"
	"sync"
)

func isStopWord(word string) bool {
	switch word {
	case "a", "about", "after", "again", "all", "also", "am", "an", "and", "any", "are", "as", "at",
		"be", "because", "been", "before", "being", "between", "both", "but", "by", "can", "could",
		"d", "did", "do", "does", "doing", "done", "during", "each", "for", "from", "had", "has", "have", "having",
		"he", "her", "here", "hers", "herself", "him", "himself", "his", "how", "i", "if", "in", "into", "is", "it", "its", "itself",
		"just", "ll", "m", "many", "me", "might", "more", "most", "much", "my", "myself", "no", "nor", "not",
		"of", "off", "on", "only", "or", "other", "our", "ours", "out", "over", "re", "s", "she", "should", "so", "some", "such",
		"than", "that", "the", "their", "theirs", "them", "themselves", "then", "there", "these", "they", "this", "those",
		"through", "to", "too", "up", "us", "ve", "very", "was", "we", "were",
		"what", "when", "where", "which", "while", "who", "whom", "whose", "why", "with", "would", "you", "your", "yours", "yourself":
		return true
	}
	return false
}

// irregular gives the base of the forms that no stemmer knows.
var irregular = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"ate": "eat", "eaten": "eat", "became": "become", "began": "begin", "begun": "begin", "bought": "buy", "broke": "break",
		"broken": "break", "brought": "bring", "built": "build", "came": "come", "caught": "catch", "children": "child", "chose": "choose",
		"chosen": "choose", "drank": "drink", "drew": "draw", "drawn": "draw", "drove": "drive", "driven": "drive", "fed": "feed",
		"feet": "foot", "fell": "fall", "fallen": "fall", "felt": "feel", "flew": "fly", "flown": "fly", "forgot": "forget",
		"forgotten": "forget", "fought": "fight", "found": "find", "gave": "give", "given": "give", "got": "get", "gotten": "get",
		"grew": "grow", "grown": "grow", "heard": "hear", "held": "hold", "hid": "hide", "hidden": "hide", "hung": "hang",
		"kept": "keep", "knew": "know", "known": "know", "learnt": "learn", "led": "lead", "left": "leave", "lent": "lend",
		"lost": "lose", "made": "make", "meant": "mean", "men": "man", "met": "meet", "paid": "pay", "ran": "run",
		"rode": "ride", "ridden": "ride", "said": "say", "sang": "sing", "sung": "sing", "sat": "sit", "saw": "see",
		"seen": "see", "sent": "send", "shot": "shoot", "shown": "show", "slept": "sleep", "sold": "sell", "spent": "spend",
		"spoke": "speak", "spoken": "speak", "stole": "steal", "stolen": "steal", "stood": "stand", "swam": "swim", "taught": "teach",
		"teeth": "tooth", "thought": "think", "threw": "throw", "thrown": "throw", "told": "tell", "took": "take", "taken": "take",
		"understood": "understand", "went": "go", "gone": "go", "goes": "go", "woke": "wake", "women": "woman", "won": "win",
		"wore": "wear", "worn": "wear", "wrote": "write", "written": "write",
	}
})

func regular(word string) string { return cmp.Or(irregular()[word], word) }

// tellsTime reports whether a word places something in time.
func tellsTime(word string) bool {
	switch strings.TrimSuffix(word, "s") {
	case "ago", "last", "next", "since", "recently", "yesterday", "today", "tonight", "tomorrow", "weekend", "week", "month", "year",
		"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday":
		return true
	}
	return monthOf(word) != 0
}
