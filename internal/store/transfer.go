package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A Copied is one table that Transfer has copied and verified.
type Copied struct {
	Table string
	Rows  int64
}

// Transfer copies a SQLite database into an unused PostgreSQL one, and reads it all back to compare.
// It is one transaction, so a failure leaves nothing behind. Tables that only one of the two has are
// indexes or leases, and fill again by themselves.
func Transfer(ctx context.Context, from, to *DB) (copied []Copied, err error) {
	target, ok := to.engine.(*postgres)
	if !ok || from.Postgres() {
		return nil, errors.New("only SQLite can be copied, and only into PostgreSQL")
	}
	err = pgx.BeginFunc(ctx, target.pool, func(tx pgx.Tx) error {
		var used bool
		if _, err := tx.Exec(ctx, `LOCK TABLE users`); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM users)`).Scan(&used); err != nil {
			return err
		} else if used {
			return errors.New("a gateway has already used that database; give an empty one")
		}
		for _, table := range sharedTables() {
			rows, err := transferTable(ctx, from, tx, table)
			if err != nil {
				return fmt.Errorf("table %s: %w", table, err)
			}
			copied = append(copied, Copied{table, rows})
		}
		return nil
	})
	return copied, err
}

// sharedTables lists the tables that both databases have, each after those that it refers to.
func sharedTables() (tables []string) {
	created := regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)
	for _, name := range (dialect{}).migrations() {
		script, _ := schema.ReadFile("schema/" + name + ".sql") // it was just listed
		for _, match := range created.FindAllSubmatch(script, -1) {
			tables = append(tables, string(match[1]))
		}
	}
	return tables
}

// A digest sums up rows in whatever order they come.
type digest struct {
	rows int64
	sum  uint64
}

func (d *digest) add(row []any) {
	hash := sha256.New()
	for _, value := range row {
		if b, ok := value.([]byte); ok {
			value = string(b)
		}
		fmt.Fprintf(hash, "%#v,", value)
	}
	d.rows, d.sum = d.rows+1, d.sum+binary.BigEndian.Uint64(hash.Sum(nil))
}

func transferTable(ctx context.Context, from *DB, to pgx.Tx, table string) (int64, error) {
	type column struct {
		Name, Type string
		Serial     bool
	}
	described, _ := to.Query(ctx, `SELECT column_name, data_type, is_identity = 'YES' FROM information_schema.columns
		WHERE table_schema = current_schema() AND table_name = $1 AND is_generated = 'NEVER' ORDER BY ordinal_position`, table)
	columns, err := pgx.CollectRows(described, pgx.RowToStructByPos[column]) // with Query's error, if any
	if err != nil {
		return 0, err
	}
	var names []string
	for _, c := range columns {
		names = append(names, c.Name)
	}
	everything := `SELECT "` + strings.Join(names, `", "`) + `" FROM ` + table
	source, err := from.engine.read(ctx, everything, nil)
	if err != nil {
		return 0, err
	}
	defer source.Close()

	var sent, arrived digest
	if _, err := to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !source.Next() {
			return nil, source.Err()
		}
		row, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		err := source.Scan(places...)
		for i, c := range columns {
			if n, ok := row[i].(int64); ok && c.Type == "boolean" {
				row[i] = n != 0
			}
		}
		sent.add(row)
		return row, err
	})); err != nil {
		return 0, err
	}

	back, _ := to.Query(ctx, everything)
	for back.Next() {
		row, _ := back.Values() // an error ends the loop
		arrived.add(row)
	}
	if err := back.Err(); err != nil {
		return 0, err
	} else if arrived != sent {
		return 0, fmt.Errorf("the copy differs: %d rows were sent, %d came back", sent.rows, arrived.rows)
	}

	// Ids of deleted rows must not come again either.
	last, err := All(from.Read(ctx), Column[int64], `SELECT seq FROM sqlite_sequence WHERE name = $1 AND seq > 0`, table)
	for _, c := range columns {
		if c.Serial && len(last) > 0 {
			_, err = to.Exec(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), $3)`, table, c.Name, last[0])
		}
	}
	return sent.rows, err
}
