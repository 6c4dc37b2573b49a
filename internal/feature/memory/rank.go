package memory

import (
	"math"
	"slices"
	"sort"
	"time"
)

// The weights of the ranking. Recall changes little around them; measure a change with bench/recall.
const (
	saturation   = 0.8 // BM25's k1
	lengthEffect = 0.6 // BM25's b

	// What is said goes on over several chunks, so each lends a share of its match to those around it.
	reach    = 4
	toAnswer = 1.0 // from a question to the chunk after it
	toLater  = 0.35
	toFormer = 0.25
	fading   = 0.7 // with each further step

	// A similarity counts from so many standard deviations above the mean, and each further one is worth this share of the best match of words.
	meaningFrom   = 0.5
	meaningWeight = 0.2

	forPeriod   = 1.75 // it is from the days that the query names
	forSpeaker  = 1.4  // it was said by someone whom the query names
	forDated    = 1.5  // it says when, and the query asks that
	forOpening  = 1.2  // it is a note or opens a sitting, where news is told
	forQuestion = 0.85
	// periodAlone is the score of a chunk that has only its date to show.
	periodAlone = 0.2
)

// A ranking scores a catalog's cards for one query: addTerm for each term, then addMeaning, then weigh.
type ranking struct {
	*catalog
	except          int64     // an entry to leave out
	scores, scratch []float32 // by card
}

func newRanking(c *catalog, except int64) *ranking {
	return &ranking{c, except, make([]float32, len(c.cards)), make([]float32, len(c.cards))}
}

func (r *ranking) leftOut(k *card) bool { return r.except != 0 && k.entry == r.except }

// spread adds an amount to a card, and shares of it to its neighbours.
func (r *ranking) spread(to []float32, place int, amount float32) {
	k := &r.cards[place]
	if r.leftOut(k) {
		return
	}
	to[place] += amount
	if k.traits&asks != 0 && k.next != none {
		to[k.next] += amount * (toAnswer - toLater)
	}
	later, former := k.next, k.previous
	for range reach {
		if later != none {
			to[later] += amount * toLater
			later = r.cards[later].next
		}
		if former != none {
			to[former] += amount * toFormer
			former = r.cards[former].previous
		}
		amount *= fading
	}
}

// addTerm is BM25 over what a card holds and is lent, so a stretch with many of the query's terms beats one that repeats a single term.
func (r *ranking) addTerm(occurrences [maxRepeats][]int) {
	holding, all := float64(len(occurrences[0])), float64(len(r.cards))
	if holding == 0 {
		return
	}
	usualSize := float32(r.bytes) / float32(all)
	clear(r.scratch)
	for _, places := range occurrences {
		for _, place := range places {
			r.spread(r.scratch, place, 1/(1-lengthEffect+lengthEffect*float32(r.cards[place].size)/usualSize))
		}
	}
	rarity := float32(math.Log(1 + (all-holding+0.5)/(holding+0.5)))
	for place, frequency := range r.scratch {
		if frequency > 0 {
			r.scores[place] += rarity * frequency / (frequency + saturation)
		}
	}
}

// addMeaning puts the scores of words on a scale from 0 to 1, and adds to them for cards that are unusually like the query.
func (r *ranking) addMeaning(query vector) {
	var top float32
	for _, score := range r.scores {
		top = max(top, score)
	}
	for i := 0; top > 0 && i < len(r.scores); i++ {
		r.scores[i] /= top
	}
	if query.bytes == nil {
		return
	}
	n, sum, squares := 1.0, 0.0, 0.0 // with one unrelated chunk, so that a lone note can stand out
	for place := range r.cards {
		r.scratch[place] = -1
		if v := r.cards[place].vector; len(v.bytes) == len(query.bytes) {
			r.scratch[place] = v.cosine(query)
			x := float64(r.scratch[place])
			n, sum, squares = n+1, sum+x, squares+x*x
		}
	}
	mean := sum / n
	deviation := math.Sqrt(max(squares/n-mean*mean, 1e-4))
	for place, cosine := range r.scratch {
		if above := (float64(cosine)-mean)/deviation - meaningFrom; above > 0 {
			r.spread(r.scores, place, float32(above*meaningWeight))
		}
	}
}

// weigh takes in who said a thing, when and how. said and asked are the query's words and terms.
func (r *ranking) weigh(said, asked []string, now time.Time) {
	named := make([]bool, len(r.speakers)+1)
	for _, speaker := range r.speakers {
		named[speaker.number] = slices.ContainsFunc(speaker.terms, func(term string) bool { return slices.Contains(asked, term) })
	}
	asksWhen := slices.Contains(said, "when") || slices.Contains(said, "long")
	days := periodOf(said, now)
	for place := range r.cards {
		k, score := &r.cards[place], r.scores[place]
		if timely := days.holds(time.UnixMilli(k.at)); timely > 0 {
			score = (score + periodAlone*timely) * (1 + (forPeriod-1)*timely)
		}
		if named[k.speaker] {
			score *= forSpeaker
		}
		if asksWhen && k.traits&dated != 0 {
			score *= forDated
		}
		if k.previous == none {
			score *= forOpening
		}
		if k.traits&asks != 0 {
			score *= forQuestion
		}
		if r.leftOut(k) {
			score = 0
		}
		r.scores[place] = score
	}
}

// best returns the places of the n cards that score highest, the newer first among equals.
func (r *ranking) best(n int) (places []int) {
	for place, score := range slices.Backward(r.scores) {
		outranked := len(places) == n && score <= r.scores[places[n-1]]
		if score <= 0 || outranked {
			continue
		}
		i := sort.Search(len(places), func(i int) bool { return r.scores[places[i]] < score })
		places = slices.Insert(places, i, place)
		places = places[:min(len(places), n)]
	}
	return places
}
