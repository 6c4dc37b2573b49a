package model

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/text"
)

// An Embedder is a Model that turns texts into vectors, one for each.
type Embedder interface {
	Embed(ctx context.Context, texts []string, query bool) ([][]float32, chat.Usage, error)
}

// A Transcriber is a Model that turns speech into text.
type Transcriber interface {
	Transcribe(ctx context.Context, name string, audio io.Reader) (string, chat.Usage, error)
}

// Limits that hold at every API, even at one token a byte.
const (
	embedBatch = 32
	embedBytes = 8000
	// A model that takes less of a text than this is given up on.
	leastEmbedBytes = 64
)

// Embed returns a vector of length 1 for each text, of which it reads the first
// 8,000 bytes. query tells a search from a text to be found, for models that care.
// After an error, the usage is that of the batches that succeeded.
func (p *Provider) Embed(ctx context.Context, texts []string, query bool) ([][]float32, chat.Usage, error) {
	embedder, ok := p.Model.(Embedder)
	if !ok {
		return nil, chat.Usage{}, p.cannot("embeddings")
	}
	if time.Now().Before(p.lastFault().held) {
		return nil, chat.Usage{}, exhausted([]*Provider{p}, nil)
	}
	e := embedding{provider: p, embedder: embedder, query: query}
	for batch := range slices.Chunk(texts, embedBatch) {
		if err := p.try(func(*Provider) error { return p.attribute(e.add(ctx, batch, embedBytes)) }); err != nil {
			return nil, e.usage, err
		}
	}
	return e.vectors, e.usage, nil
}

// An embedding is a call of Embed under way.
type embedding struct {
	provider *Provider
	embedder Embedder
	query    bool
	vectors  [][]float32
	usage    chat.Usage
}

// add embeds the first limit bytes of each text, and less of one that is too long for a small model.
func (e *embedding) add(ctx context.Context, texts []string, limit int) error {
	got, usage, err := e.embedder.Embed(ctx, e.inputs(texts, limit), e.query)
	e.usage = e.usage.Plus(usage)
	switch overflow := ClassOf(err) == Overflow; {
	case overflow && len(texts) > 1:
		if err := e.add(ctx, texts[:len(texts)/2], limit); err != nil {
			return err
		}
		return e.add(ctx, texts[len(texts)/2:], limit)
	case overflow && limit > leastEmbedBytes:
		return e.add(ctx, texts, min(limit, len(texts[0]))/2)
	case err != nil:
		return err
	}
	e.vectors = append(e.vectors, got...)
	unusable := func(vector []float32) bool { return len(vector) != len(e.vectors[0]) || !normalise(vector) }
	if len(got) != len(texts) || slices.ContainsFunc(got, unusable) {
		return &Error{Class: BadRequest, Message: "the answer does not hold one usable vector for each text", Hint: "is it an embedding model?"}
	}
	return nil
}

func (e *embedding) inputs(texts []string, limit int) []string {
	prefix := ""
	switch nomic := strings.Contains(e.provider.ID, "nomic-embed"); {
	case nomic && e.query:
		prefix = "search_query: "
	case nomic:
		prefix = "search_document: "
	}
	inputs := make([]string, len(texts))
	for i, s := range texts {
		if blank(s) {
			s = "." // an empty input fails its whole batch
		}
		inputs[i] = prefix + text.Head(s, limit)
	}
	return inputs
}

func normalise(vector []float32) bool {
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	length := math.Sqrt(squares)
	for i, x := range vector {
		vector[i] = float32(float64(x) / length)
	}
	return length > 0
}

// Transcribe returns the words spoken in a recording. The extension of name tells its format.
func (p *Provider) Transcribe(ctx context.Context, name string, audio io.Reader) (string, chat.Usage, error) {
	transcriber, ok := p.Model.(Transcriber)
	if !ok {
		return "", chat.Usage{}, p.cannot("transcription")
	}
	words, usage, err := transcriber.Transcribe(ctx, name, audio)
	return words, usage, p.attribute(err)
}

func (p *Provider) cannot(what string) error {
	return p.attribute(&Error{Class: BadRequest, Unbilled: true, Message: fmt.Sprintf("api = %q offers no %s", p.API, what), Hint: `use a provider with api = "openai"`})
}
