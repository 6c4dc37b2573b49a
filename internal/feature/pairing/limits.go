package pairing

import (
	"fmt"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

// A limit is a count for each source, which lapses some time after it last grew.
type limit struct {
	kind string
	most int
	life time.Duration
}

func guessesBySource() limit  { return limit{"guess", 5, 15 * time.Minute} }
func guessesInAll() limit     { return limit{"guesses", 10, 15 * time.Minute} }
func guessingNotices() limit  { return limit{"warning", 1, 15 * time.Minute} }
func requestsBySource() limit { return limit{"request", 1, time.Hour} }
func requestsInAll() limit    { return limit{"requests", 3, time.Hour} }

// everyone is the source of a count that all share.
const everyone = ""

// maxGuessers bounds the table while someone guesses from ever new sources. The count of all still holds.
const maxGuessers = 1000

func (l limit) full(r store.Reader, source string) (bool, error) {
	rows, err := store.One(r, store.Column[int], `SELECT COUNT(*) FROM pairing_counts WHERE kind = $1 AND source = $2 AND count >= $3 AND lapses_at > $4`,
		l.kind, source, l.most, store.Now())
	return rows > 0, err
}

// add counts one more, and returns the count.
func (l limit) add(tx *store.Tx, source string) (int, error) {
	if err := tx.Exec(`DELETE FROM pairing_counts WHERE lapses_at <= $1`, store.Now()); err != nil {
		return 0, err
	}
	return store.One(tx, store.Column[int], `INSERT INTO pairing_counts (kind, source, count, lapses_at) VALUES ($1, $2, 1, $3)
		ON CONFLICT (kind, source) DO UPDATE SET count = pairing_counts.count + 1, lapses_at = $3 RETURNING count`,
		l.kind, source, time.Now().Add(l.life).UnixMilli())
}

// take counts one more if there is room, and reports whether there was.
func (l limit) take(tx *store.Tx, source string) (bool, error) {
	if full, err := l.full(tx, source); full || err != nil {
		return false, err
	}
	_, err := l.add(tx, source)
	return err == nil, err
}

// wrongGuess counts a wrong code. Every tenth burns the open codes, so no code ever faces more than ten.
func (s *Service) wrongGuess(tx *store.Tx, guesser string) error {
	if _, err := guessesBySource().add(tx, guesser); err != nil {
		return err
	}
	if n, err := guessesInAll().add(tx, everyone); err != nil || n < guessesInAll().most {
		return err
	}
	return s.burnCodes(tx, guesser)
}

// burnCodes cancels the open codes, starts the count of all again, and tells the owner.
func (s *Service) burnCodes(tx *store.Tx, lastGuesser string) error {
	all := guessesInAll()
	if err := tx.Exec(`DELETE FROM pairing_counts WHERE kind = $1 OR kind = $2 AND lapses_at <
		(SELECT lapses_at FROM pairing_counts WHERE kind = $2 ORDER BY lapses_at DESC LIMIT 1 OFFSET $3)`,
		all.kind, guessesBySource().kind, maxGuessers); err != nil {
		return err
	}
	burnt, err := tx.Change(`DELETE FROM pairing_codes WHERE expires_at > $1`, store.Now())
	if err != nil {
		return err
	}
	due, err := guessingNotices().take(tx, everyone)
	if err != nil {
		return err
	}
	if burnt == 0 && !due { // guessing that costs nobody a code is reported only now and then
		return nil
	}
	channel, _, _ := strings.Cut(lastGuesser, ":")
	return s.tellOwner(tx, fmt.Sprintf("%d wrong pairing codes were tried, the last on %s, so every open code was cancelled. Nobody got in by them.", all.most, channel))
}

// request tells the owner that a stranger asked to pair, if the limits allow.
func (s *Service) request(tx *store.Tx, m chat.Message) error {
	if err := tx.Lock(lock); err != nil {
		return err
	}
	source := m.From.Channel + ":" + m.Sender.Source
	if again, err := requestsBySource().full(tx, source); again || err != nil {
		return err
	}
	if room, err := requestsInAll().take(tx, everyone); !room {
		return err
	}
	if _, err := requestsBySource().add(tx, source); err != nil {
		return err
	}
	return s.tellOwner(tx, fmt.Sprintf("%q (%s) asked to pair. /invite NAME makes a code for someone else, and /pair one for a device of your own.",
		m.Sender.Name, text.Line(source, 100)))
}

func (s *Service) tellOwner(tx *store.Tx, notice string) error {
	return s.Gateway.Announce(tx, s.Gateway.Directory.OwnerID(), chat.Reply{Text: notice, Alert: true}, "")
}
