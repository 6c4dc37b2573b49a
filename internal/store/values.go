package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// A Value is both an argument of a query and a place to scan into.
type Value interface {
	driver.Valuer
	Scan(column any) error
}

// Time stores a time in a BIGINT column as Unix milliseconds, and the zero time as 0.
func Time(t *time.Time) Value { return millis{t} }

// Now is the present, as Time stores it.
func Now() int64 { return time.Now().UnixMilli() }

type millis struct{ t *time.Time }

func (m millis) Value() (driver.Value, error) {
	if m.t.IsZero() {
		return int64(0), nil
	}
	return m.t.UnixMilli(), nil
}

func (m millis) Scan(column any) error {
	*m.t = time.Time{}
	if n, _ := column.(int64); n != 0 {
		*m.t = time.UnixMilli(n).UTC()
	}
	return nil
}

// JSON stores a value in a TEXT column. To scan, give it a pointer.
func JSON(v any) Value { return document{v} }

type document struct{ v any }

func (d document) Value() (driver.Value, error) {
	encoded, err := json.Marshal(d.v)
	return string(encoded), err
}

func (d document) Scan(column any) error {
	encoded, ok := column.(string)
	if !ok {
		return fmt.Errorf("JSON column holds %T", column)
	}
	return json.Unmarshal([]byte(encoded), d.v)
}
