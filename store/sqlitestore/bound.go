package sqlitestore

import (
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

// This file keeps each grant within its [store.Bound], and deletes what a session had.

type boundStatements struct {
	insertSessionKey, selectSessionKey, deleteSessionKey, updateValues, sumValues, clearValues *sqlite3.Stmt
}

func (db *database) prepareBound() error {
	return db.prepare(map[**sqlite3.Stmt]string{
		&db.insertSessionKey: "INSERT OR IGNORE INTO session_keys (key, session) VALUES (?1, ?2)",
		&db.selectSessionKey: "SELECT key FROM session_keys WHERE session >= ?1 AND session < ?1 || '~' LIMIT 1",
		&db.deleteSessionKey: "DELETE FROM session_keys WHERE key = ?1",
		&db.updateValues:     "UPDATE session_keys SET owner = ?2, counted = ?3, expiry = ?4 WHERE key = ?1 AND counted + ?3 > 0",
		&db.sumValues:        "SELECT sum(counted) FROM session_keys WHERE owner = ?1 AND counted > 0 AND expiry > ?2 AND key != ?3",
		&db.clearValues:      "UPDATE session_keys SET counted = 0 WHERE owner = ?1 AND counted > 0",
	})
}

// An account is the bound of the calling grant, at the time of its call.
type account struct {
	counter.Quota
	grant string
	now   int64
}

func (s *Store) account(grant string, now time.Time) account {
	return account{s.quota, grant, now.UnixMicro()}
}

// sessionOf returns the name of a key's session, or "" if it has none. It starts with sessionsOf.
func sessionOf(k *store.Key) string {
	if k.Session == "" {
		return ""
	}
	return sessionsOf(k) + k.WholeSession().String()[:nameLength]
}

// sessionsOf returns how the names of all the sessions under one key of [store.KindBound] start.
func sessionsOf(k *store.Key) string { return k.WholeBound().String()[:nameLength] }

const nameLength = 22 // 132 bits of a digest

func (db *database) countersOf(a account) int64 {
	return db.loadSet(values.ChosenBy(a.grant)).live(a.now)
}

// valuesOf returns how many values count towards the bound, apart from those of one set.
func (db *database) valuesOf(a account, except string) int64 {
	return db.number(db.sumValues, 0, values.ChosenBy(a.grant), a.now, except)
}

// checkBound fails unless the grant may have that many new counters.
func (db *database) checkBound(a account, added int64) error {
	if added > 0 && db.countersOf(a)+added > int64(a.Counters) {
		return a.Exceeded(store.ErrFull)
	}
	return nil
}

// count counts a counter or a set towards the bound until it expires, and notes its session if it has one.
func (db *database) count(a account, name, session string, expiry int64) {
	db.loadSet(values.ChosenBy(a.grant)).hold(values.Hash(name, ""), a.now, expiry)
	if session != "" {
		db.exec(db.insertSessionKey, name, session)
	}
}

// forget deletes what a key names, or a part if that is much. It reports whether it is done.
func (db *database) forget(k *store.Key) (done bool) {
	chosen := db.loadSet(values.ChosenBy(k.Owner))
	drop := func(name string) (rows int64) {
		s := db.loadSet(name)
		db.dropSet(s)
		db.exec(db.deleteRow, name)
		delete(db.saved, name)
		db.exec(db.deleteSessionKey, name)
		chosen.remove(values.Hash(name, ""))
		return 1 + s.size
	}
	dropSessions := func(prefix string) (done bool) {
		for rows := int64(0); rows < forgetAtOnce; {
			var name string
			db.query(db.selectSessionKey, func() { name = db.selectSessionKey.ColumnText(0) }, prefix)
			if name == "" {
				return true
			}
			rows += drop(name)
		}
		return false
	}
	switch {
	case k.Kind == store.KindSession && k.Session != "":
		return dropSessions(sessionOf(k))
	case k.Kind != store.KindBound:
		drop(k.String())
	case !dropSessions(sessionsOf(k)):
		return false
	default:
		db.dropSet(chosen)
		db.exec(db.clearValues, chosen.name)
	}
	return true
}
