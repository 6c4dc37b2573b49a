// Package gemini speaks Google's Gemini API.
package gemini

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/wire"
)

type object = wire.Object

// A Model is one model behind the Gemini API.
type Model struct {
	endpoint *wire.Endpoint
	name     string // "models/…"
	encoder  wire.Encoder
}

// New returns the model at an endpoint whose URL lacks /v1beta.
func New(endpoint *wire.Endpoint) *Model {
	endpoint.KeyHeader = "X-Goog-Api-Key"
	return &Model{
		endpoint: endpoint,
		name:     "models/" + url.PathEscape(strings.TrimPrefix(endpoint.Model, "models/")),
		encoder:  wire.Encoder{List: "contents", Head: head, Items: items},
	}
}

// Stream implements model.Model.
func (m *Model) Stream(ctx context.Context, req *model.Request, onText func(string)) (model.Response, error) {
	body := m.encoder.Body(req, object{"generationConfig": object{"maxOutputTokens": req.MaxTokens}})
	return m.endpoint.Stream(ctx, "/v1beta/"+m.name+":streamGenerateContent?alt=sse", body, new(reader), onText)
}

// Describe asks the server for the model's limits.
func (m *Model) Describe(ctx context.Context) (model.Info, error) {
	var told struct{ InputTokenLimit, OutputTokenLimit int }
	err := m.endpoint.Call(ctx, "/v1beta/"+m.name, nil, &told)
	return model.Info{Window: told.InputTokenLimit, MaxOutput: told.OutputTokenLimit, Vision: true}, err
}

// Embed implements model.Embedder. The API reports no usage.
func (m *Model) Embed(ctx context.Context, texts []string, query bool) ([][]float32, chat.Usage, error) {
	task := "RETRIEVAL_DOCUMENT"
	if query {
		task = "RETRIEVAL_QUERY"
	}
	requests := wire.Each(texts, func(text string) object {
		return object{"model": m.name, "taskType": task, "content": object{"parts": []object{textPart(text)}}}
	})
	var answer struct{ Embeddings []struct{ Values []float32 } }
	err := m.endpoint.Call(ctx, "/v1beta/"+m.name+":batchEmbedContents", object{"requests": requests}, &answer)
	var vectors [][]float32
	for _, embedding := range answer.Embeddings {
		vectors = append(vectors, embedding.Values)
	}
	return vectors, chat.Usage{}, err
}

func head(system string, tools []model.Tool) (fields, _ object) {
	fields = object{}
	if system != "" {
		fields["systemInstruction"] = object{"parts": []object{textPart(system)}}
	}
	if len(tools) > 0 {
		fields["tools"] = []object{{"functionDeclarations": wire.Declare(tools, "parametersJsonSchema")}}
	}
	return fields, nil
}

func items(m *model.Message) (items []object) {
	if m.Role == model.Assistant {
		parts := wire.Replay(m, textPart, callPart)
		firstCall := slices.IndexFunc(parts, func(part object) bool { return part["functionCall"] != nil })
		if firstCall >= 0 && parts[firstCall]["thoughtSignature"] == nil {
			parts[firstCall]["thoughtSignature"] = wire.NoSignature
		}
		return []object{{"role": "model", "parts": parts}}
	}
	// A turn of results holds nothing else.
	for _, parts := range [][]object{wire.Each(m.Results, resultPart), wire.Content(m, imagePart, textPart)} {
		if parts != nil {
			items = append(items, object{"role": "user", "parts": parts})
		}
	}
	return items
}

func resultPart(result model.Result) object {
	outcome := object{"output": result.Text}
	if result.Failed {
		outcome = object{"error": result.Text}
	}
	return object{"functionResponse": object{"id": result.CallID, "name": result.Name, "response": outcome}}
}

func imagePart(image model.Image) object {
	return object{"inlineData": object{"mimeType": image.MIME, "data": image.Data}}
}

func textPart(text string) object { return object{"text": text} }

func callPart(call model.Call) object {
	return object{"functionCall": object{"id": call.ID, "name": call.Name, "args": wire.Args(call)}}
}
