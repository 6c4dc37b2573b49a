package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
)

// gemini is Google's API, which from Gemini 3 on wants each step's first call signed.
type gemini struct{}

func (gemini) key(r *http.Request) string { return r.Header.Get("X-Goog-Api-Key") }

func (gemini) unpaired(string) string {
	return "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn."
}

func (gemini) overflow(tokens, window int) string {
	return fmt.Sprintf("The input token count (%d) exceeds the maximum number of tokens allowed (%d).", tokens, window)
}

func (gemini) failure(status int, message string) any {
	report := object{"code": status, "message": message, "status": map[int]string{400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}[status]}
	return object{"error": report}
}

type geminiContent struct {
	Role  string
	Parts []struct {
		Text             *string
		Thought          bool
		ThoughtSignature string
		InlineData       *struct {
			MIMEType string
			Data     []byte
		}
		FunctionCall *struct {
			ID, Name string
			Args     json.RawMessage
		}
		FunctionResponse *struct {
			ID, Name string
			Response struct{ Output, Error string }
		}
	}
}

func (g gemini) decode(x *exchange) error {
	var body struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		GenerationConfig  struct{ MaxOutputTokens int }
		Tools             []struct {
			FunctionDeclarations []struct {
				Name, Description    string
				ParametersJSONSchema object
			}
		}
	}
	if err := strictly(x.Body, &body); err != nil {
		return err
	}
	x.Model, _, _ = strings.Cut(x.http.PathValue("call"), ":")
	x.MaxTokens = body.GenerationConfig.MaxOutputTokens
	system, err := g.message(x, body.SystemInstruction)
	if err != nil {
		return err
	}
	x.System = system.Text
	for _, tools := range body.Tools {
		for _, tool := range tools.FunctionDeclarations {
			x.Tools = append(x.Tools, tool.Name)
		}
	}
	for i, content := range body.Contents {
		m, err := g.message(x, content)
		if err != nil {
			return err
		}
		if m.Results != nil && (i == 0 || len(content.Parts) != len(x.Messages[i-1].Calls)) {
			return refuse("%s", g.unpaired(""))
		}
		x.Messages = append(x.Messages, m)
	}
	return nil
}

func (gemini) message(x *exchange, content geminiContent) (Message, error) {
	m := Message{Role: model.User}
	if content.Role == "model" {
		m.Role = model.Assistant
	}
	for _, part := range content.Parts {
		signed := ""
		switch {
		case part.Text != nil && part.Thought:
			m.Reasoning += *part.Text
		case part.Text != nil && (*part.Text != "" || part.ThoughtSignature != ""):
			m.Text += *part.Text
		case part.InlineData != nil:
			m.Images = append(m.Images, model.Image{MIME: part.InlineData.MIMEType, Data: part.InlineData.Data})
		case part.FunctionCall != nil:
			signed = part.FunctionCall.Name
			m.Calls = append(m.Calls, Call{ID: part.FunctionCall.ID, Name: signed, Args: string(part.FunctionCall.Args)})
		case part.FunctionResponse != nil && part.FunctionResponse.Name != "":
			r := part.FunctionResponse
			m.Role = model.ToolRole
			m.Results = append(m.Results, model.Result{CallID: r.ID, Text: cmp.Or(r.Response.Output, r.Response.Error), Failed: r.Response.Error != ""})
		default:
			return m, refuse("required oneof field 'data' must have one initialized field")
		}
		if err := x.checkThought(part.ThoughtSignature, signed, part.FunctionCall != nil && len(m.Calls) == 1); err != nil {
			return m, err
		}
	}
	return m, nil
}

func (g gemini) answer(x *exchange) {
	r := x.reply
	send := func(part object) {
		x.send(object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}}}})
	}
	if r.Reasoning != "" {
		send(object{"text": r.Reasoning, "thought": true, "thoughtSignature": x.sign("")})
	}
	for word := range x.words() {
		send(object{"text": word})
	}
	for i, call := range r.Calls {
		part := object{"functionCall": object{"id": call.ID, "name": call.Name, "args": wholeArgs(call)}}
		if i == 0 {
			part["thoughtSignature"] = x.sign(call.Name)
		}
		send(part)
	}
	overload := func() { // Gemini writes it over several lines, and not as an event
		report := json.NewEncoder(x.w)
		report.SetIndent("", "  ")
		_ = report.Encode(g.failure(http.StatusServiceUnavailable, "The model is overloaded.")) // the client may have gone
	}
	if x.broke(overload) {
		return
	}
	candidate := object{"finishReason": "STOP", "content": object{"role": "model", "parts": []object{{"text": ""}}}}
	if r.Truncated {
		candidate["finishReason"] = "MAX_TOKENS"
	}
	last := object{"candidates": []object{candidate}}
	if u := r.Usage; !r.NoUsage {
		x.server.report(chat.Usage{Input: u.Input + u.CacheWrite, CacheRead: u.CacheRead, Output: u.Output})
		last["usageMetadata"] = object{
			"promptTokenCount": u.Prompt(), "cachedContentTokenCount": u.CacheRead,
			"thoughtsTokenCount": u.Output / 2, "candidatesTokenCount": u.Output - u.Output/2,
		}
	}
	x.send(last)
}

// wholeArgs is the arguments for an API that can carry only valid JSON.
func wholeArgs(call Call) any {
	if json.Valid([]byte(call.Args)) {
		return json.RawMessage(call.Args)
	}
	return object{}
}

func (s *Server) geminiCall(w http.ResponseWriter, r *http.Request) {
	id, method, _ := strings.Cut(r.PathValue("call"), ":")
	switch {
	case method == "streamGenerateContent" && r.URL.Query().Get("alt") == "sse":
		s.serve("gemini", gemini{})(w, r)
	case method == "batchEmbedContents":
		s.geminiEmbeddings(w, r, id)
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) geminiEmbeddings(w http.ResponseWriter, r *http.Request, id string) {
	var body struct {
		Requests []struct {
			Model, TaskType string
			Content         struct{ Parts [1]struct{ Text string } }
		}
	}
	if !s.readCall(w, r, gemini{}, &body) {
		return
	}
	var texts []string
	for _, request := range body.Requests {
		if request.Model != "models/"+id {
			s.reject(w, "gemini", gemini{}, refuse("each request must name the model of the batch"))
			return
		}
		texts = append(texts, request.Content.Parts[0].Text)
	}
	if vectors, _ := s.embed(w, gemini{}, id, texts, 100); vectors != nil {
		var embeddings []object
		for _, vector := range vectors {
			embeddings = append(embeddings, object{"values": vector})
		}
		writeJSON(w, http.StatusOK, object{"embeddings": embeddings})
	}
}
