package sqlitestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ncruces/go-sqlite3"
)

// The file's header has these as application_id and user_version.
const (
	applicationID = 0x63676174 // "cgat"
	schemaVersion = 2
)

// schema makes the tables that a file lacks. Version 1 had counters and swept, and
// often floors, sets and members with a table "extension". Version 2 changes none
// of those, so a process that had the file open before an upgrade goes on counting in it.
//
// Times are Unix microseconds. A key is [store.Key.String], which shows no grant or argument.
const schema = `
-- The state is that of a counter.Codec. The expiry is when the counter is as good
-- as new, rounded up to a minute, plus the number of seconds in its window (old
-- rows lack that). The row may be deleted one minute later.
CREATE TABLE IF NOT EXISTS counters (
	key    TEXT PRIMARY KEY,
	state  BLOB NOT NULL,
	expiry INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS counters_by_expiry ON counters (expiry);

-- The latest expiry that was deleted: among the rows that gave no window, and for
-- each length of window. No new counter starts before it; see counter.Floor.
CREATE TABLE IF NOT EXISTS swept (expiry INTEGER NOT NULL) STRICT;
INSERT INTO swept SELECT -1 << 62 WHERE NOT EXISTS (SELECT * FROM swept);
CREATE TABLE IF NOT EXISTS floors (seconds INTEGER PRIMARY KEY, expiry INTEGER NOT NULL) STRICT;

-- A set is a memory, a distinct counter or, under the key values.ChosenBy, the keys
-- that count towards a grant's bound. A member's value is a values.Digest.
CREATE TABLE IF NOT EXISTS sets (
	id      INTEGER PRIMARY KEY,
	key     TEXT NOT NULL UNIQUE,
	size    INTEGER NOT NULL,
	expiry  INTEGER NOT NULL,
	skipped INTEGER NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS sets_by_expiry ON sets (expiry);
CREATE TABLE IF NOT EXISTS members (
	set_id INTEGER NOT NULL,
	value  BLOB NOT NULL,
	expiry INTEGER NOT NULL,
	PRIMARY KEY (set_id, value)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS members_by_expiry ON members (set_id, expiry);

-- The counters and sets that belong to a session, which is named by sessionOf. For a
-- set, that many values are counted towards the bound of the owner (values.ChosenBy)
-- until the expiry.
CREATE TABLE session_keys (
	key     TEXT PRIMARY KEY,
	session TEXT NOT NULL,
	owner   TEXT,
	counted INTEGER NOT NULL DEFAULT 0,
	expiry  INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX session_keys_by_session ON session_keys (session);
CREATE INDEX session_keys_by_owner ON session_keys (owner, expiry, counted) WHERE counted > 0;
CREATE TRIGGER counter_deleted AFTER DELETE ON counters BEGIN DELETE FROM session_keys WHERE key = old.key; END;
CREATE TRIGGER set_deleted AFTER DELETE ON sets BEGIN DELETE FROM session_keys WHERE key = old.key; END;

DROP TABLE IF EXISTS extension;`

// migrate gives a new or an older file the schema. It looks and writes in one
// transaction, so of several processes that open the file at once only one does it.
func (db *database) migrate() (err error) {
	tx, err := db.conn.BeginImmediate()
	if err != nil {
		return err
	}
	defer tx.End(&err)
	var application, version, tables int64
	if err := db.queryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, func(row *sqlite3.Stmt) {
		application, version, tables = row.ColumnInt64(0), row.ColumnInt64(1), row.ColumnInt64(2)
	}); err != nil {
		return err
	}
	if application == 0 && version == 0 && tables == 0 {
		// A process may still hold the log's index of a deleted database of this name. SQLite would trust it.
		if err := os.Remove(db.conn.Filename("main").String() + "-shm"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if err := checkIdentity(application, version); err != nil || version == schemaVersion {
		return err
	} else if err := db.conn.Exec("SELECT 1 FROM counters, swept LIMIT 0"); err != nil {
		return err // making them anew would restore all quota
	}
	return db.conn.Exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; %s", applicationID, schemaVersion, schema))
}
