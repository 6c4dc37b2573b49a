package device

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/store/sqlstore"
	waLog "go.mau.fi/whatsmeow/util/log"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

// keys is whatsmeow's database, held by this process alone.
type keys struct {
	dir    string
	lock   *flock.Flock
	db     *sqlstore.Container
	device *store.Device
}

func openKeys(ctx context.Context, dir string) (k keys, err error) {
	k = keys{dir: filepath.Join(dir, "keys"), lock: flock.New(filepath.Join(dir, "lock"))}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return k, err
	}
	// The companion of a gateway that was killed may live a moment longer.
	wait, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if _, err := k.lock.TryLockContext(wait, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return k, errors.New("another claw-whatsapp is using them")
	} else if err != nil {
		return k, err
	}
	if err := os.MkdirAll(k.dir, 0o700); err != nil {
		return k, err
	}
	path := url.URL{Path: filepath.ToSlash(filepath.Join(k.dir, "whatsmeow.db"))}
	k.db, err = sqlstore.New(ctx, "sqlite", "file:"+path.EscapedPath()+"?_txlock=immediate&_pragma=busy_timeout(10000)"+
		"&_pragma=foreign_keys(1)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=secure_delete(1)", errorLog{})
	if err == nil {
		k.device, err = k.db.GetFirstDevice(ctx)
	}
	return k, err
}

// close lets go of the keys. To erase them is to remove the contacts and messages that lie with them too.
func (k keys) close(erase bool) error {
	err := k.db.Close()
	if erase {
		err = os.RemoveAll(k.dir)
	}
	return errors.Join(err, k.lock.Unlock())
}

// errorLog passes on whatsmeow's errors alone. Its other lines quote what goes over the connection.
type errorLog struct{}

func (errorLog) Errorf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (errorLog) Warnf(string, ...any)              {}
func (errorLog) Infof(string, ...any)              {}
func (errorLog) Debugf(string, ...any)             {}
func (l errorLog) Sub(string) waLog.Logger         { return l }
