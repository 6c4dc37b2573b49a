package companion

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// An Error is what the other end's handler returned. Any other error from a call
// means that the link or the context ended, and the call may or may not have had its effect.
type Error struct {
	// Code lets the caller tell errors apart. A handler sets it by returning an *Error.
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// None is the input or output of a call that has none.
type None struct{}

// A Call names a request with its answer, both JSON. An event is a Call whose
// answer is None: once Do has returned, the other end has dealt with it.
type Call[In, Out any] string

// Do makes the call. Ending ctx ends the handler's context too.
func (c Call[In, Out]) Do(ctx context.Context, l *Link, in In) (Out, error) {
	return Upload[In, Out](c).Do(ctx, l, in, http.NoBody)
}

// Handle answers the call, each time in a goroutine of its own.
func (c Call[In, Out]) Handle(l *Link, handle func(context.Context, In) (Out, error)) {
	Upload[In, Out](c).Handle(l, func(ctx context.Context, in In, _ io.Reader) (Out, error) { return handle(ctx, in) })
}

// An Upload is a Call that streams a file along with its request.
type Upload[In, Out any] string

// Do makes the call.
func (u Upload[In, Out]) Do(ctx context.Context, l *Link, in In, file io.Reader) (out Out, err error) {
	answer, err := l.request(ctx, string(u), in, file)
	if err != nil {
		return out, err
	}
	defer answer.Close()
	encoded, err := io.ReadAll(answer)
	if err == nil {
		err = json.Unmarshal(encoded, &out)
	}
	return out, err
}

// Handle answers the call.
func (u Upload[In, Out]) Handle(l *Link, handle func(ctx context.Context, in In, file io.Reader) (Out, error)) {
	answer(l, string(u), func(ctx context.Context, in In, file io.Reader) (io.ReadCloser, error) {
		out, err := handle(ctx, in, file)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(out)
		return io.NopCloser(bytes.NewReader(encoded)), err
	})
}

// A Download is a Call whose answer is a streamed file.
type Download[In any] string

// Do makes the call. Reading a file that broke off gives an error, never a quiet end.
func (d Download[In]) Do(ctx context.Context, l *Link, in In) (io.ReadCloser, error) {
	return l.request(ctx, string(d), in, http.NoBody)
}

// Handle answers the call, and closes the file.
func (d Download[In]) Handle(l *Link, handle func(context.Context, In) (io.ReadCloser, error)) {
	answer(l, string(d), func(ctx context.Context, in In, _ io.Reader) (io.ReadCloser, error) { return handle(ctx, in) })
}

// request sends one line of JSON, followed by the file.
func (l *Link) request(ctx context.Context, name string, in any, file io.Reader) (io.ReadCloser, error) {
	line, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	var body io.Reader = bytes.NewReader(append(line, '\n'))
	if file != http.NoBody {
		body = io.MultiReader(body, file)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, Origin+"/call/"+name, body)
	if err != nil {
		return nil, err
	}
	response, err := l.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("calling %s: %w", name, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	failure := new(Error)
	if json.NewDecoder(response.Body).Decode(failure) != nil {
		failure.Message = fmt.Sprintf("the call %q is unknown: install claw and its companions from the same version", name)
	}
	return nil, failure
}

func answer[In any](l *Link, name string, handle func(context.Context, In, io.Reader) (io.ReadCloser, error)) {
	run := func(r *http.Request) (io.ReadCloser, error) {
		var in In
		body := bufio.NewReader(r.Body)
		line, err := body.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &in)
		}
		if err != nil {
			return nil, err
		}
		return handle(r.Context(), in, body)
	}
	l.Mux.HandleFunc("POST /call/"+name, func(w http.ResponseWriter, r *http.Request) {
		out, err := run(r)
		if err != nil {
			failure := Error{Message: err.Error()}
			if coded, ok := errors.AsType[*Error](err); ok {
				failure.Code = coded.Code
			}
			w.WriteHeader(http.StatusInternalServerError)
			_ = json.NewEncoder(w).Encode(failure) // the caller has gone
			return
		}
		defer out.Close()
		if _, err := io.Copy(w, out); err != nil {
			panic(http.ErrAbortHandler) // how net/http marks an answer as cut short
		}
	})
}
