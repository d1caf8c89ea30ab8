package sqlitestore

import (
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

// A set holds values, each until its own expiry. Sets serve as a policy's
// memory, as distinct counters, and to count the counters that a grant has chosen.
type set struct {
	db      *database
	name    string
	id      int64 // 0 until the set has a row
	size    int64 // its rows in members, expired ones included
	expiry  int64 // the latest of its values, and skipped
	skipped int64 // the latest expiry of a value for which a memory had no room
}

type setStatements struct {
	selectSet, insertSet, updateSet, deleteSet, selectExpiredSet *sqlite3.Stmt

	selectMember, replaceMember, deleteMember, deleteMembers, countExpired, selectLive *sqlite3.Stmt
}

// prepareExtension prepares the statements that use the tables of the extension.
func (db *database) prepareExtension() error {
	return db.prepare(map[**sqlite3.Stmt]string{
		&db.selectFloor:      "SELECT expiry FROM floors WHERE seconds = ?1",
		&db.replaceFloor:     "REPLACE INTO floors VALUES (?1, ?2)",
		&db.selectSet:        "SELECT id, size, expiry, skipped FROM sets WHERE key = ?1",
		&db.insertSet:        "INSERT INTO sets VALUES (NULL, ?1, 0, 0, 0) RETURNING id",
		&db.updateSet:        "UPDATE sets SET size = ?2, expiry = ?3, skipped = ?4 WHERE id = ?1",
		&db.deleteSet:        "DELETE FROM sets WHERE id = ?1",
		&db.selectExpiredSet: "SELECT id, size FROM sets WHERE expiry <= ?1 LIMIT 1",
		&db.selectMember:     "SELECT expiry FROM members WHERE set_id = ?1 AND value = ?2",
		&db.replaceMember:    "REPLACE INTO members VALUES (?1, ?2, ?3)",
		&db.deleteMember:     "DELETE FROM members WHERE set_id = ?1 AND value = ?2",
		&db.deleteMembers:    "DELETE FROM members WHERE set_id = ?1 AND expiry <= ?2",
		&db.countExpired:     "SELECT count(*) FROM members WHERE set_id = ?1 AND expiry <= ?2",
		&db.selectLive:       "SELECT expiry FROM members WHERE set_id = ?1 AND expiry > ?2 ORDER BY expiry LIMIT 1 OFFSET ?3",
	})
}

func (db *database) loadSet(name string) *set {
	s, row := &set{db: db, name: name, expiry: counter.NoFloor, skipped: counter.NoFloor}, db.selectSet
	db.query(row, func() {
		s.id, s.size, s.expiry, s.skipped = row.ColumnInt64(0), row.ColumnInt64(1), row.ColumnInt64(2), row.ColumnInt64(3)
	}, name)
	return s
}

// expiryOf returns until when a value is held, or counter.NoFloor if it has no row.
func (s *set) expiryOf(value values.Digest) int64 {
	return s.db.number(s.db.selectMember, counter.NoFloor, s.id, value)
}

// live counts the values held at a time. It reads only those that have expired since the last write.
func (s *set) live(now int64) int64 { return s.size - s.db.number(s.db.countExpired, 0, s.id, now) }

// nthExpiry returns the nth earliest expiry after a time, counting from 0.
func (s *set) nthExpiry(after, n int64) int64 {
	return s.db.number(s.db.selectLive, after, s.id, after, n)
}

// purge must come before put. It deletes the values that have expired, or gives a new set its row.
func (s *set) purge(now int64) {
	if s.id == 0 {
		s.id = s.db.number(s.db.insertSet, 0, s.name)
		return
	}
	s.db.exec(s.db.deleteMembers, s.id, now)
	s.size -= s.db.conn.Changes()
}

// put holds a value until the expiry or later, if it is held already or the set has fewer than most.
func (s *set) put(value values.Digest, expiry, most int64) {
	s.expiry = max(s.expiry, expiry)
	switch old := s.expiryOf(value); {
	case old >= expiry:
		return
	case old != counter.NoFloor:
	case s.size >= most:
		s.skipped = max(s.skipped, expiry)
		return
	default:
		s.size++
	}
	s.db.exec(s.db.replaceMember, s.id, value, expiry)
}

func (s *set) save() { s.db.exec(s.db.updateSet, s.id, s.size, s.expiry, s.skipped) }

// hold is purge, put and save for one value, without a bound.
func (s *set) hold(value values.Digest, now, expiry int64) {
	s.purge(now)
	s.put(value, expiry, s.size+1)
	s.save()
}

func (s *set) remove(value values.Digest) {
	s.db.exec(s.db.deleteMember, s.id, value)
	s.size -= s.db.conn.Changes()
	s.save()
}

func (db *database) dropSet(s *set) {
	db.exec(db.deleteMembers, s.id, int64(-counter.NoFloor))
	db.exec(db.deleteSet, s.id)
}

// sweepSets deletes some expired sets, and reports whether those were all.
func (db *database) sweepSets(expiredBy int64) bool {
	for deleted := int64(0); deleted < sweepBatch; {
		var s set
		db.query(db.selectExpiredSet, func() {
			s.id, s.size = db.selectExpiredSet.ColumnInt64(0), db.selectExpiredSet.ColumnInt64(1)
		}, expiredBy)
		if s.id == 0 {
			return true
		}
		db.dropSet(&s)
		deleted += 1 + s.size
	}
	return false
}

func (db *database) recall(now int64, facts []store.Fact) error {
	for _, group := range values.Groups(facts) {
		s := db.loadSet(group.Name)
		// A memory never has more than MaxValues rows, so it is full if none of those has expired.
		full := s.skipped > now || s.size >= counter.MaxValues && s.nthExpiry(counter.NoFloor, 0) > now
		for _, i := range group.Indexes {
			f := &facts[i]
			f.Held, f.Full = s.expiry > now, full
			if f.Held && f.Value != "" {
				f.Held = s.expiryOf(values.Hash(s.name, f.Value)) > now
			}
		}
	}
	return nil
}

func (db *database) remember(now int64, q quota, facts []store.Fact) error {
	groups := values.Groups(facts)
	sets, chosen := make([]*set, len(groups)), int64(0)
	for i := range groups {
		sets[i] = db.loadSet(groups[i].Name)
		if sets[i].id == 0 && values.IsChosen(&groups[i].Key) {
			chosen++
		}
	}
	if err := db.checkQuota(q, chosen); err != nil {
		return err
	}
	for i, s := range sets {
		s.purge(now)
		for _, at := range groups[i].Indexes {
			s.put(values.Hash(s.name, facts[at].Value), now+facts[at].For.Microseconds(), counter.MaxValues)
		}
		s.save()
		if values.IsChosen(&groups[i].Key) {
			db.countInQuota(q, s.name, s.expiry)
		}
	}
	db.sweep(now)
	return nil
}

// distinct is a set as the [counter.Counter] of one value.
type distinct struct {
	*set
	value values.Digest
}

// loadDistinct gives a claim its counter, which it shares with the earlier claims that are for the same one.
func (db *database) loadDistinct(c *claim, earlier []claim) {
	d := distinct{value: c.value}
	for i := range earlier {
		if other, ok := earlier[i].Counter.(distinct); ok && other.name == c.name {
			d.set, c.stored = other.set, true
			if other.expiryOf(other.value) <= other.now(&c.Charge) {
				c.Ahead++
			}
		}
	}
	if d.set == nil {
		d.set = db.loadSet(c.name)
		c.stored = d.id != 0
	}
	c.Counter = d
}

// now returns the time at which a charge counts, which is never before the last one.
func (d distinct) now(c *counter.Charge) int64 { return max(c.Time, d.expiry-c.Window.Microseconds()) }

func (d distinct) Wait(c *counter.Charge) int64 {
	now := d.now(c)
	if d.expiryOf(d.value) > now {
		return 0
	}
	return c.WaitForValue(d.live(now), func(n int64) int64 { return d.nthExpiry(now, n) })
}

func (d distinct) Take(c *counter.Charge) {
	now := d.now(c)
	d.hold(d.value, now, now+c.Window.Microseconds())
}

func (distinct) Give(*counter.Charge) {}

func (d distinct) Expiry() int64 { return d.expiry }

// A quota is the bound on the counters that the calling grant may choose.
type quota struct {
	grant string
	most  int // 0 if there is no bound
	now   int64
}

func (s *Store) quotaOf(grant string, now time.Time) quota {
	return quota{grant, max(0, s.opts.MaxPerGrant), now.UnixMicro()}
}

// checkQuota fails unless the grant may choose that many new counters.
func (db *database) checkQuota(q quota, added int64) error {
	if q.most > 0 && added > 0 && db.loadSet(values.ChosenBy(q.grant)).live(q.now)+added > int64(q.most) {
		return values.GrantFull(q.most)
	}
	return nil
}

// countInQuota counts a counter among the grant's until it expires.
func (db *database) countInQuota(q quota, name string, expiry int64) {
	if q.most > 0 {
		db.loadSet(values.ChosenBy(q.grant)).hold(values.Hash(name, ""), q.now, expiry)
	}
}
