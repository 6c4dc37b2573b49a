package model

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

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
)

// Embed returns a vector of length 1 for each text, of which it reads the first
// 8,000 bytes. query tells a search from a text to be found, for models that care.
// After an error, the usage is that of the batches that succeeded.
func (p *Provider) Embed(ctx context.Context, texts []string, query bool) ([][]float32, chat.Usage, error) {
	embedder, ok := p.Model.(Embedder)
	if !ok {
		return nil, chat.Usage{}, p.cannot("embeddings")
	}
	var total chat.Usage
	vectors := make([][]float32, 0, len(texts))
	for limit := embedBytes; len(vectors) < len(texts); {
		batch := p.embedInputs(texts[len(vectors):min(len(vectors)+embedBatch, len(texts))], query, limit)
		var got [][]float32
		err := p.try(func(*Provider) error {
			var usage chat.Usage
			var err error
			got, usage, err = embedder.Embed(ctx, batch, query)
			total = total.Plus(usage)
			return p.own(err)
		})
		if ClassOf(err) == Overflow && limit > 64 { // a small model: read less of each text
			limit /= 2
			continue
		}
		if err != nil {
			return nil, total, err
		}
		vectors, limit = append(vectors, got...), embedBytes
		for _, vector := range got {
			ok = ok && len(vector) == len(vectors[0]) && normalise(vector)
		}
		if !ok || len(got) != len(batch) {
			return nil, total, p.own(&Error{Class: BadRequest, Message: "the answer does not hold one usable vector for each text", Hint: "is it an embedding model?"})
		}
	}
	return vectors, total, nil
}

func (p *Provider) embedInputs(texts []string, query bool, limit int) []string {
	prefix := ""
	switch nomic := strings.Contains(p.ID, "nomic-embed"); {
	case nomic && query:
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
	return words, usage, p.own(err)
}

func (p *Provider) cannot(what string) error {
	return p.own(&Error{Class: BadRequest, Unbilled: true, Message: fmt.Sprintf("api = %q offers no %s", p.API, what), Hint: `use a provider with api = "openai"`})
}
