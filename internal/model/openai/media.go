package openai

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"mime/multipart"
	"path"
	"slices"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/model/wire"
)

// Media is the embeddings and transcriptions of an endpoint, the same under both of OpenAI's APIs.
type Media struct{ Endpoint *wire.Endpoint }

// Embed implements model.Embedder.
func (m Media) Embed(ctx context.Context, texts []string, _ bool) ([][]float32, chat.Usage, error) {
	type item struct {
		Index     int
		Embedding []float32
	}
	var answer struct {
		Data  []item
		Usage usage
	}
	if err := m.Endpoint.Call(ctx, "/embeddings", object{"model": m.Endpoint.Model, "input": texts}, &answer); err != nil {
		return nil, chat.Usage{}, err
	}
	slices.SortStableFunc(answer.Data, func(a, b item) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([][]float32, len(answer.Data))
	for i, item := range answer.Data {
		vectors[i] = item.Embedding
	}
	return vectors, wire.Usage(answer.Usage.Prompt, 0, 0, 0), nil
}

const (
	maxAudio = 25 << 20 // OpenAI's limit
	// tokensPerSecond turns audio that is billed by its length into tokens, at OpenAI's own rate.
	tokensPerSecond = 17
)

// Transcribe implements model.Transcriber.
func (m Media) Transcribe(ctx context.Context, name string, audio io.Reader) (string, chat.Usage, error) {
	// The server goes by the extension, and knows voice notes only as .ogg.
	extension := strings.ToLower(path.Ext(name))
	if extension == "" || extension == ".oga" || extension == ".opus" {
		extension = ".ogg"
	}
	var body bytes.Buffer // writing to it cannot fail
	form := multipart.NewWriter(&body)
	_ = form.WriteField("model", m.Endpoint.Model)
	file, _ := form.CreateFormFile("file", "audio"+extension)
	size, err := io.Copy(file, io.LimitReader(audio, maxAudio+1))
	if err == nil && size > maxAudio {
		err = fmt.Errorf("it is larger than %d MB", maxAudio>>20)
	}
	if err != nil {
		return "", chat.Usage{}, &model.Error{Class: model.BadRequest, Unbilled: true, Message: "cannot send the recording: " + err.Error()}
	}
	_ = form.Close()

	var answer struct {
		Text  string
		Usage struct {
			Input   int `json:"input_tokens"`
			Output  int `json:"output_tokens"`
			Seconds float64
		}
	}
	err = m.Endpoint.Post(ctx, "/audio/transcriptions", form.FormDataContentType(), wire.Body{body.Bytes()}, &answer)
	input := cmp.Or(answer.Usage.Input, int(math.Ceil(answer.Usage.Seconds*tokensPerSecond)))
	return strings.TrimSpace(answer.Text), wire.Usage(input, 0, 0, answer.Usage.Output), err
}
