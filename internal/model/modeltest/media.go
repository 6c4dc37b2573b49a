package modeltest

import (
	"cmp"
	"errors"
	"hash/fnv"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"

	"claw/internal/chat"
)

// Dimensions is the length of the stand-in's vectors.
const Dimensions = 256

// Vector is the stand-in's embedding, not normalised: texts are close if they share words.
func Vector(text string) []float32 {
	vector := make([]float32, Dimensions)
	vector[0] = 0.01
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		hash := fnv.New32a()
		hash.Write([]byte(word))
		vector[hash.Sum32()%Dimensions]++
	}
	return vector
}

// Embedder replaces Vector. Its error becomes a 503.
func Embedder(embed func(modelID, text string) ([]float32, error)) Option {
	return func(s *Server) { s.embedder = embed }
}

type embeddingsRequest struct {
	Model string
	Input []string
}

// embed answers a failure itself, and then returns nil.
func (s *Server) embed(w http.ResponseWriter, a api, modelID string, texts []string, limit int) (vectors [][]float32, count int) {
	if len(texts) == 0 || len(texts) > limit || slices.Contains(texts, "") {
		s.reject(w, "embeddings", a, refuse("the input must be 1 to %d texts, none of them empty", limit))
		return nil, 0
	}
	for _, text := range texts {
		if tokens(len(text)) > s.window {
			writeJSON(w, http.StatusBadRequest, a.failure(http.StatusBadRequest, a.overflow(tokens(len(text)), s.window)))
			return nil, 0
		}
		vector, err := s.embedder(modelID, text)
		if err != nil {
			writeJSON(w, http.StatusServiceUnavailable, a.failure(http.StatusServiceUnavailable, err.Error()))
			return nil, 0
		}
		vectors, count = append(vectors, vector), count+tokens(len(text))
	}
	return vectors, count
}

// readCall admits and decodes a request that is no chat, and answers a failure itself.
func (s *Server) readCall(w http.ResponseWriter, r *http.Request, a api, into any) bool {
	if !s.admit(w, r, a) {
		return false
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return false
	}
	if err = strictly(body, into); err != nil {
		s.reject(w, r.URL.Path, a, err)
	}
	return err == nil
}

// report adds to the total, just before the client is told.
func (s *Server) report(usage chat.Usage) { s.locked(func() { s.usage = s.usage.Plus(usage) }) }

func (s *Server) openAIEmbeddings(w http.ResponseWriter, r *http.Request) {
	var body embeddingsRequest
	if !s.readCall(w, r, completions{}, &body) {
		return
	}
	if vectors, count := s.embed(w, completions{}, body.Model, body.Input, 2048); vectors != nil {
		var data []object
		for i, vector := range slices.Backward(vectors) { // the API promises no order
			data = append(data, object{"index": i, "embedding": vector})
		}
		s.report(chat.Usage{Input: count})
		writeJSON(w, http.StatusOK, object{"data": data, "usage": object{"prompt_tokens": count}})
	}
}

func (s *Server) transcriptions(w http.ResponseWriter, r *http.Request) {
	if !s.admit(w, r, completions{}) {
		return
	}
	file, header, err := r.FormFile("file")
	if err == nil && !slices.Contains(strings.Fields(".flac .mp3 .mp4 .mpeg .mpga .m4a .ogg .wav .webm"), path.Ext(header.Filename)) {
		err = refuse("Invalid file format.")
	}
	if r.FormValue("model") == "" {
		err = cmp.Or(err, errors.New("you must provide a model parameter"))
	}
	if err != nil {
		s.reject(w, "transcriptions", completions{}, err)
		return
	}
	defer file.Close()
	audio, _ := io.ReadAll(file) // it has been read once already
	text := string(audio)        // what is heard in a recording is its own bytes
	usage := chat.Usage{Input: tokens(len(audio)), Output: tokens(len(text))}
	s.report(usage)
	writeJSON(w, http.StatusOK, object{"text": text, "usage": object{"type": "tokens", "input_tokens": usage.Input, "output_tokens": usage.Output}})
}
