package store

import (
	"errors"
	"slices"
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
	state := sqlState(err)
	if state == diskFull {
		return "the database's disk is full"
	}
	passing := func(class string) bool { return strings.HasPrefix(state, class) }
	if errors.As(err, new(unreachable)) || slices.ContainsFunc([]string{noConnection, onStandby, rolledBack, noResources, shuttingDown, ioError}, passing) {
		return "its database does not answer"
	}
	return unexplained
}

// PostgreSQL's error codes, and classes of them.
const (
	noConnection = "08"
	onStandby    = "25"
	rolledBack   = "40"
	noResources  = "53"
	shuttingDown = "57"
	ioError      = "58"

	noSuchKey = "23503"
	diskFull  = "53100"
	fenced    = "CL001" // Claw's own, for a lease that is gone
)

// sqlState is the code of an error from PostgreSQL, and "" for any other.
func sqlState(err error) string {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pg.Code
	}
	return ""
}
