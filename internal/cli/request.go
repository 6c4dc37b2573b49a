package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"

	"claw/internal/client"
	"claw/internal/protocol"
)

// do makes one request of the gateway.
func (e *env) do(method, path string, body, result any) error {
	gateway, err := client.New(e.home)
	if err != nil {
		return err
	}
	return gateway.Do(e.ctx, method, path, body, result)
}

// show makes one request, and prints its answer.
func (e *env) show(method, path string, body any) error {
	var answer json.RawMessage
	err := e.do(method, path, body, &answer)
	return report(answer, err)
}

// report prints a value or, in its place, an error.
func report(value any, err error) error {
	if err == nil {
		return emit(value)
	}
	code := exitCode(1)
	if client.Status(err) == http.StatusUnauthorized {
		code = 2
	}
	return cmp.Or(emitKind("code", codeOf(err), facts{"error": err.Error()}), error(code))
}

// facts are the fields of a line of output.
type facts = map[string]any

// emitKind prints an object that has fields, after one more that says what it is, such as "event":"closed".
func emitKind(key, kind string, object any) error {
	fields, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return emit(json.RawMessage(fmt.Appendf(nil, "{%q:%q,%s", key, kind, fields[1:])))
}

// codeOf is the gateway's code for an error, or else the client's.
func codeOf(err error) string {
	if problem, ok := errors.AsType[*protocol.Problem](err); ok && problem.Code != "" {
		return problem.Code
	} else if client.Status(err) == http.StatusUnauthorized {
		return "AUTH_REQUIRED"
	}
	return "CLI_ERROR"
}

// queryOf gathers the flags that are set and have a tag query:"name".
func queryOf(command any) url.Values {
	query := url.Values{}
	for field, value := range reflect.ValueOf(command).Fields() {
		if name := field.Tag.Get("query"); name != "" && !value.IsZero() {
			query.Set(name, fmt.Sprint(reflect.Indirect(value)))
		}
	}
	return query
}

func withQuery(path string, command any) string { return path + "?" + queryOf(command).Encode() }
