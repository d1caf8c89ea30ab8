package sqlitestore

import (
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

func (db *database) prepareSets() error {
	return db.prepare(map[**sqlite3.Stmt]string{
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
			f, until := &facts[i], s.expiry
			if until > now && f.Value != "" {
				until = s.expiryOf(values.Hash(s.name, f.Value))
			}
			values.Answer(f, now, until, full)
		}
	}
	return nil
}

// remember writes the sets for which the grant has room.
func (db *database) remember(a account, facts []store.Fact) (err error) {
	for _, group := range values.Groups(facts) {
		s, session, most := db.loadSet(group.Name), sessionOf(&group.Key), counter.MaxValues
		if session != "" && s.expiry <= a.now {
			if full := db.checkBound(a, 1); full != nil {
				err = full
				continue
			}
		}
		s.purge(a.now)
		if session != "" && s.size+int64(len(group.Indexes)) > 1 {
			most = a.MostValues(int(db.valuesOf(a, s.name)))
		}
		for _, i := range group.Indexes {
			s.put(values.Hash(s.name, facts[i].Value), a.now+facts[i].For.Microseconds(), int64(most))
		}
		s.save()
		if session != "" {
			db.count(a, s.name, session, s.expiry)
			db.exec(db.updateValues, s.name, values.ChosenBy(a.grant), max(0, s.size-1), s.expiry)
		}
	}
	db.sweep(a.now)
	return err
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

func (d distinct) Spent(now int64) (spent, until int64) {
	return d.live(now) * int64(store.Unit), d.expiry
}

func (d distinct) Expiry() int64 { return d.expiry }
