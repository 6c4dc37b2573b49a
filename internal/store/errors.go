package store

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// unreachable marks an error that is the connection's, not the statement's.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// Unavailable reports whether err says that the database cannot serve now,
// as on a full disk, so that the same statement may succeed later.
func Unavailable(err error) bool { return Explain(err) != unexplained }

const unexplained = "its database reports an error"

// Explain puts a database's error into words that are safe to show anyone.
func Explain(err error) string {
	const full = "the gateway's disk is full"
	if lite, ok := errors.AsType[*driver.Error](err); ok {
		switch lite.Code() & 0xff {
		case codes.SQLITE_FULL:
			return full
		case codes.SQLITE_IOERR, codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY:
			return full + " or cannot be written"
		case codes.SQLITE_BUSY:
			return "another program holds its database"
		}
	}
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		if pg.Code == "53100" {
			return "the database's disk is full"
		}
		if !strings.Contains("08 25 40 53 57 58", pg.Code[:2]) { // connection, standby, conflict, resources, shutdown, I/O
			return unexplained
		}
	} else if !errors.As(err, new(unreachable)) {
		return unexplained
	}
	return "its database does not answer"
}
