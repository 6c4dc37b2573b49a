package store

import (
	"strconv"
	"strings"
)

// A Where gathers the conditions of a list with optional filters. Unlike "$1 is
// empty or…", a condition that is left out does not keep an index from being used.
type Where struct {
	conditions []string
	Args       []any
}

// Arg adds an argument, and returns its placeholder.
func (w *Where) Arg(value any) string {
	w.Args = append(w.Args, value)
	return "$" + strconv.Itoa(len(w.Args))
}

// And adds a condition, in which ? stands for the value.
func (w *Where) And(condition string, value any) {
	w.conditions = append(w.conditions, strings.ReplaceAll(condition, "?", w.Arg(value)))
}

// Equal asks that a column hold a value, unless that is empty.
func (w *Where) Equal(column, value string) {
	if value != "" {
		w.And(column+" = ?", value)
	}
}

// Contains asks that a column of lower-case text hold a piece in any letter case, unless that is empty.
func (w *Where) Contains(column, piece string) {
	if piece != "" {
		w.And(column+` LIKE ? ESCAPE '\'`, "%"+strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(strings.ToLower(piece))+"%")
	}
}

func (w *Where) String() string { return " WHERE " + strings.Join(w.conditions, " AND ") }
