package a2a

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/p2p"
	"claw/internal/store"
	"claw/internal/text"
)

// tokenKind is the kind of token with which a peer calls over HTTP. It opens nothing else.
const tokenKind = "a2a"

// webPrefix starts the id of a peer that has no libp2p identity.
const webPrefix = "http-"

const maxAlias = 32 // characters

// A peer is an agent that the owner trusts.
type peer struct {
	ID, Alias, UserID string
	route
}

// A route is how to call a peer: at Addrs over libp2p, or as its Card says.
type route struct {
	Addrs []string `json:"addrs,omitempty"`
	URL   string   `json:"url,omitempty"` // as the owner gave it
	Token string   `json:"token,omitempty"`
	Card  card     `json:"card,omitzero"`
}

func (p peer) overP2P() bool { return !strings.HasPrefix(p.ID, webPrefix) }

const selectPeers = `SELECT id, alias, user_id, route FROM a2a_peers`

func peerFields(p *peer) []any { return []any{&p.ID, &p.Alias, &p.UserID, store.JSON(&p.route)} }

func allPeers(r store.Reader) ([]peer, error) {
	return store.All(r, peerFields, selectPeers+` ORDER BY alias`)
}

func peerOfUser(r store.Reader, userID string) (peer, error) {
	return store.One(r, peerFields, selectPeers+` WHERE user_id = $1`, userID)
}

// lockPeer keeps a peer's new tasks apart from each other, and from its removal.
func lockPeer(tx *store.Tx, p peer) error { return tx.Lock("a2a peer " + p.ID) }

// unknownPeerError is findPeer's error for a name that is neither an alias nor a trusted id.
type unknownPeerError struct{ error }

// findPeer takes an alias, in any letter case, or a peer id.
func findPeer(r store.Reader, name string) (peer, error) {
	name = text.Line(name, 4*maxAlias) // no alias and no id has more bytes
	p, err := store.One(r, peerFields, selectPeers+` WHERE alias = $1 OR id = $2`, strings.ToLower(name), name)
	if !errors.Is(err, store.ErrNotFound) {
		return p, err
	}
	aliases, err := store.All(r, store.Column[string], `SELECT alias FROM a2a_peers ORDER BY alias LIMIT 20`)
	if err != nil {
		return p, err
	} else if len(aliases) == 0 {
		return p, unknownPeerError{fmt.Errorf("unknown peer %q; none is trusted yet: the owner adds one with /a2a trust ALIAS PAYLOAD", name)}
	}
	return p, unknownPeerError{fmt.Errorf("unknown peer %q; the trusted peers are: %s", name, strings.Join(aliases, ", "))}
}

// trust adds the peer that a payload, a peer id or a URL names, or renews the way to it.
func (f *Feature) trust(ctx context.Context, alias, target string) (string, error) {
	var p peer
	var err error
	if words := strings.Fields(target); strings.Contains(words[0], "://") {
		p, err = f.peerAtURL(ctx, words[0], words[1:])
	} else {
		p, err = f.peerOfPayload(ctx, target)
	}
	if err != nil {
		return "", err
	}
	err = f.db.Write(ctx, func(tx *store.Tx) error {
		enrolled, err := f.enrol(tx, alias, p.ID)
		if err != nil {
			return err
		}
		return tx.Exec(`UPDATE a2a_peers SET route = $2 WHERE id = $1`, enrolled.ID, store.JSON(p.route))
	})
	if p.ID == "" {
		return fmt.Sprintf("A2A peer %s is trusted at %s. For it to send tasks here too: /a2a token %[1]s", alias, p.Card.Endpoint), err
	}
	return fmt.Sprintf("A2A peer %s is trusted (%s). It takes your tasks once it trusts your /a2a pair.", alias, p.ID), err
}

func (f *Feature) peerAtURL(ctx context.Context, address string, rest []string) (p peer, err error) {
	if len(rest) > 1 {
		return p, errors.New("give the URL and at most a token")
	}
	p.URL, p.Token = address, strings.Join(rest, "")
	p.Card, err = f.fetchCard(ctx, p.URL, p.Token)
	return p, err
}

// peerOfPayload also takes a bare peer id.
func (f *Feature) peerOfPayload(ctx context.Context, target string) (peer, error) {
	link, err := f.network.ready(ctx)
	if err != nil {
		return peer{}, err
	}
	other, err := p2p.ParsePayload(target)
	if errors.Is(err, p2p.ErrNoPayload) {
		other.ID = target
	} else if err != nil {
		return peer{}, err
	}
	if other.ID, err = p2p.Check.Do(ctx, link, other); err != nil {
		return peer{}, fmt.Errorf("%w; give the payload that /a2a pair prints on the other side, or a URL that starts with http:// or https://", err)
	}
	self, err := f.nodeState(ctx)
	if err == nil && self.ID == other.ID {
		err = errors.New("that is this gateway's own payload; use the one that /a2a pair prints on the other side")
	}
	return peer{ID: other.ID, route: route{Addrs: other.Addrs}}, err
}

// enrol returns the peer of an alias, and makes it with its guest user at first need. An empty id stands for any HTTP agent.
func (f *Feature) enrol(tx *store.Tx, alias, id string) (peer, error) {
	forbidden := func(r rune) bool { // many scripts write their vowels as marks
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("-_.", r)
	}
	if utf8.RuneCountInString(alias) > maxAlias || strings.ContainsFunc(alias, forbidden) {
		return peer{}, fmt.Errorf("an alias is a short name of at most %d letters, digits, dots, dashes and underscores", maxAlias)
	}
	if err := tx.Lock("a2a peers"); err != nil {
		return peer{}, err
	}
	known, err := store.All(tx, peerFields, selectPeers+` WHERE alias = $1 OR id = $2`, alias, id)
	if err != nil {
		return peer{}, err
	}
	for _, p := range known {
		if p.Alias != alias {
			return p, fmt.Errorf("that peer is already trusted as %s", p.Alias)
		}
		bothOverHTTP := id == "" && !p.overP2P()
		if p.ID != id && !bothOverHTTP {
			return p, fmt.Errorf("%s is the alias of another peer; /a2a untrust %[1]s first", alias)
		}
	}
	if len(known) > 0 {
		return known[0], nil
	}
	p := peer{ID: cmp.Or(id, webPrefix+strings.ToLower(rand.Text())), Alias: alias}
	// A peer that is trusted again is the same user, with what it has spent today.
	p.UserID = uuid.NewSHA1(uuid.NameSpaceURL, []byte("a2a:"+p.ID)).String()
	if err := f.Gateway.Directory.Create(tx, chat.User{ID: p.UserID, Rank: chat.Guest}); err != nil {
		return p, err
	}
	if err := f.setRank(tx, p, chat.Guest); err != nil {
		return p, err
	}
	return p, tx.Exec(`INSERT INTO a2a_peers (id, alias, user_id, route) VALUES ($1, $2, $3, '{}')`, p.ID, p.Alias, p.UserID)
}

func userName(alias string) string { return "a2a:" + alias }

func (f *Feature) setRank(tx *store.Tx, p peer, rank chat.Rank) error {
	f.Gateway.Directory.Changed(tx)
	return tx.Exec(`UPDATE users SET name = $2, rank = $3 WHERE id = $1`, p.UserID, userName(p.Alias), int(rank))
}

func revokeToken(tx *store.Tx, p peer) error {
	return tx.Exec(`DELETE FROM tokens WHERE kind = $1 AND user_id = $2`, tokenKind, p.UserID)
}

// untrust removes a peer, and stops all that it has running here.
func (f *Feature) untrust(ctx context.Context, name string) (said string, err error) {
	err = f.db.Write(ctx, func(tx *store.Tx) error {
		p, err := findPeer(tx, name)
		if err != nil {
			return err
		}
		if err := lockPeer(tx, p); err != nil {
			return err
		}
		open, err := store.All(tx, store.Column[string], `SELECT id FROM a2a_tasks WHERE user_id = $1 AND state IN ($2, $3)`, p.UserID, running, inputRequired)
		if err != nil {
			return err
		}
		for _, id := range open {
			// On PostgreSQL it may have ended since it was listed.
			if _, err := f.cancelInbound(tx, id); err != nil && !errors.Is(err, wire.ErrTaskNotCancelable) {
				return err
			}
		}
		said = fmt.Sprintf("A2A peer %s is no longer trusted.", p.Alias)
		return cmp.Or(revokeToken(tx, p), f.setRank(tx, p, chat.Guest), f.Gateway.Stop(tx, gateway.Selection{UserID: p.UserID}),
			tx.Exec(`DELETE FROM a2a_peers WHERE id = $1`, p.ID))
	})
	return said, err
}

// token lets an agent call over HTTP. It replaces the agent's last token.
func (f *Feature) token(ctx context.Context, alias string) (said string, err error) {
	err = f.db.Write(ctx, func(tx *store.Tx) error {
		p, err := findPeer(tx, alias)
		if errors.As(err, new(unknownPeerError)) {
			p, err = f.enrol(tx, alias, "")
		}
		if err != nil {
			return err
		}
		if err := revokeToken(tx, p); err != nil {
			return err
		}
		secret, err := f.Gateway.Directory.Issue(tx, access.Token{Kind: tokenKind, UserID: p.UserID, Expires: time.Now().AddDate(100, 0, 0)})
		said = fmt.Sprintf("A2A peer %s may send tasks with this bearer token, which is shown only now and replaces any earlier one.\nToken: %s", p.Alias, secret)
		return err
	})
	return said, err
}

// grant sets the rights with which a peer's tasks run.
func (f *Feature) grant(ctx context.Context, name, rights string) (said string, err error) {
	var rank chat.Rank
	if err := rank.UnmarshalText([]byte(rights)); err != nil || rank < chat.Guest || rank > chat.Member {
		return "", errors.New("a peer can be a guest or a member")
	}
	err = f.db.Write(ctx, func(tx *store.Tx) error {
		p, err := findPeer(tx, name)
		if err != nil {
			return err
		}
		said = fmt.Sprintf("Tasks from A2A peer %s now run with a %s's rights.", p.Alias, rank)
		return f.setRank(tx, p, rank)
	})
	return said, err
}
