package cli

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"

	"claw/internal/client"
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
