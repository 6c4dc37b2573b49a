package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Each file is applied once, in the order of their names, and is never changed
// after a release. NAME.sqlite.sql and NAME.postgres.sql apply to that database only.
//
//go:embed schema/*.sql
var schema embed.FS

// A dialect spells the three things in a schema that the databases do not share.
type dialect struct {
	name      string
	serial    string // {serial}: a growing id that is never used twice
	blob      string // {blob}
	clustered string // {clustered}: after a table of small rows, to store them in their key's index
}

func (d dialect) migrations() []string {
	all, _ := fs.Glob(schema, "schema/*.sql") // the pattern is valid
	var names []string
	for _, file := range all {
		name := strings.TrimSuffix(path.Base(file), ".sql")
		if only := path.Ext(name); only == "" || only == "."+d.name {
			names = append(names, name)
		}
	}
	return names
}

func (db *DB) migrate(ctx context.Context) error {
	d := db.engine.dialect()
	known := d.migrations()
	spell := strings.NewReplacer("{serial}", d.serial, "{blob}", d.blob, "{clustered}", d.clustered)
	return db.Write(ctx, func(tx *Tx) error {
		if err := tx.Lock("migrations"); err != nil {
			return err
		}
		if err := tx.Exec(`CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)`); err != nil {
			return err
		}
		applied, err := All(tx, Column[string], `SELECT name FROM migrations`)
		if err != nil {
			return err
		}
		for _, name := range applied {
			if !slices.Contains(known, name) {
				return fmt.Errorf("a newer Claw has changed this database (%s): upgrade Claw", name)
			}
		}
		for _, name := range known {
			if slices.Contains(applied, name) {
				continue
			}
			script, err := schema.ReadFile("schema/" + name + ".sql")
			if err == nil {
				err = tx.Exec(spell.Replace(string(script)))
			}
			if err == nil {
				err = tx.Exec(`INSERT INTO migrations (name) VALUES ($1)`, name)
			}
			if err != nil {
				return fmt.Errorf("migration %s: %w", name, err)
			}
		}
		return nil
	})
}
