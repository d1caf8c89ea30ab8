package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/internal/core/batch"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

var (
	//go:embed sets.lua
	setsSource string
	//go:embed reserve.lua
	reserveSource string
	//go:embed release.lua
	releaseSource string
	//go:embed read.lua
	readSource string

	reserveScript = redis.NewScript(setsSource + reserveSource)
	releaseScript = redis.NewScript(releaseSource)
	readScript    = redis.NewScript(readSource)
)

const (
	// scriptsInFlight is more than one so that Redis need not wait for the
	// network between scripts, and so that one stuck connection stops no other.
	scriptsInFlight = 4

	// chargesPerScript keeps a script, during which Redis serves nobody else, near a millisecond.
	chargesPerScript = 128

	// maxCharges bounds the time for which one call can keep Redis from all others.
	maxCharges = 7990

	// releaseNoteLife is how long release.lua knows that a charge was given back.
	// A repeat that came later would give it back twice.
	releaseNoteLife = 15 * time.Minute
)

// kindCodes are the scripts' numbers for the kinds.
var kindCodes = map[store.Kind]byte{store.Fixed: 1, store.Sliding: 2, store.Bucket: 3, store.Concurrent: 4, store.Distinct: 5}

// A part is those of a reservation's charges that one script can reach.
type part struct {
	id        [16]byte
	grant     string
	slot      string // the hash tag that all its keys have, or "" on a single server
	chosenKey string // set if a charge counts towards the grant's bound
	charges   []charge
}

type charge struct {
	store.Charge
	index int // in the reservation
	key   string
	value values.Digest // for a distinct counter
	time  time.Time
}

// check refuses what the scripts could not count.
func check(r *store.Reservation) error {
	if len(r.Charges) > maxCharges {
		return fmt.Errorf("a call has %d counters, and the most is %d: %w", len(r.Charges), maxCharges, errors.ErrUnsupported)
	}
	for i := range r.Charges {
		k := &r.Charges[i].Key
		if kindCodes[k.Kind] == 0 {
			return fmt.Errorf("counter kind %q: %w", k.Kind, errors.ErrUnsupported)
		}
		if _, err := counter.Zone(k.Zone); err != nil {
			return err
		}
	}
	return checkTime(r.Time)
}

// checkTime accepts the years in which doubles hold microseconds exactly, with room for the longest wait.
func checkTime(t time.Time) error {
	if year := t.Year(); year < 1900 || year > 2150 {
		return fmt.Errorf("the time %v is not between the years 1900 and 2150", t)
	}
	return nil
}

// appendNumbers adds numbers as the little-endian doubles that the scripts read.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func appendFlag(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}

// choiceOf returns what the client chose of a key: 0 for nothing, 1 for a per value only, and 2 for a session.
func choiceOf(k *store.Key) byte {
	switch {
	case k.Session != "":
		return 2
	case k.PerValue != "":
		return 1
	}
	return 0
}

// packedChargeSize is also known to reserve.lua.
const packedChargeSize = 66

// appendCharges adds each charge as its kind, six numbers, its choiceOf and its value.
func (p *part) appendCharges(b []byte) []byte {
	for i := range p.charges {
		c := &p.charges[i]
		b = appendNumbers(append(b, kindCodes[c.Key.Kind]),
			c.time.UnixMicro(), c.Key.Window.Microseconds(), c.Key.WindowEnd(c.time).UnixMicro(), int64(c.Cost), int64(c.Max), int64(c.Burst))
		b = append(append(b, choiceOf(&c.Key)), c.value[:]...)
	}
	return b
}

// A request is a part on its way through reserve.lua, which it may share with others.
type request struct {
	*part
	probe  bool
	packed []byte // the number of charges, the bound, whether it is a probe, the ID, and the charges

	receipt store.Receipt
	later   map[*charge]time.Time // the charges that were counted later than asked, and when
	err     error
}

// reserve runs reserve.lua. After an admission each charge has the time at
// which it was counted, which is later than asked if another clock is ahead.
func (s *Store) reserve(ctx context.Context, p *part, probe bool) (store.Receipt, error) {
	var bound int64
	if p.chosenKey != "" {
		bound = int64(s.quota.Counters)
	}
	packed := appendNumbers(make([]byte, 0, 33+len(p.charges)*packedChargeSize), int64(len(p.charges)), bound)
	r := &request{part: p, probe: probe, packed: p.appendCharges(append(appendFlag(packed, probe), p.id[:]...))}
	if err := s.queue.Do(ctx, batch.Place{Lane: p.slot, Caller: p.grant, Work: len(p.charges)}, r); err != nil {
		return store.Receipt{}, err
	}
	for c, counted := range r.later {
		if !probe {
			c.time = counted
		}
	}
	return r.receipt, r.err
}

// runReserve runs one script for requests that have the same slot.
func (s *Store) runReserve(ctx context.Context, requests []*request) error {
	var (
		keys   = make([]string, 0, len(requests)*len(requests[0].charges)+2)
		packed = make([]byte, 0, len(requests)*len(requests[0].packed))
		writes bool
	)
	for _, r := range requests {
		for i := range r.charges {
			keys = append(keys, r.charges[i].key)
		}
		if r.chosenKey != "" {
			keys = append(keys, r.chosenKey)
			for i := range r.charges {
				if k := &r.charges[i].Key; k.Session != "" {
					keys = append(keys, s.sessionKeys(k)...)
				}
			}
		}
		packed, writes = append(packed, r.packed...), writes || !r.probe
	}
	args := append(make([]any, 0, 2), packed)
	if writes {
		n := s.notes.take()
		defer s.notes.put(n)
		keys = append(keys, s.prefix+cmp.Or(requests[0].slot, serverTag)+n.name)
		args = append(args, appendNumbers(nil, n.number))
	}
	reply, err := reserveScript.Run(ctx, s.client, keys, args...).Text()
	if err != nil {
		return err
	}
	in := replyReader{rest: reply}
	for _, r := range requests {
		s.readAnswer(r, &in)
	}
	if in.bad || in.rest != "" {
		return fmt.Errorf("unexpected reply %q", reply)
	}
	return nil
}

func (s *Store) readAnswer(r *request, in *replyReader) {
	switch in.text(1) {
	case "a":
		r.receipt.Admitted = true
	case "A":
		r.receipt.Admitted, r.later = true, map[*charge]time.Time{}
		for n := in.number(); n > 0 && !in.bad; n-- {
			c := in.charge(r.part)
			r.later[c] = time.UnixMicro(in.number())
		}
	case "R":
		r.receipt.Index = in.charge(r.part).index
		r.receipt.Wait = time.Duration(in.number()) * time.Microsecond
	case "F":
		r.err = s.quota.Exceeded(store.ErrFull)
	case "E":
		key := in.charge(r.part).key
		r.err = fmt.Errorf("the counter %s: %s", key, in.text(int(in.number())))
	default:
		in.bad = true
	}
}

// A replyReader takes a script's reply apart. Past the end it gives zeros.
type replyReader struct {
	rest string
	bad  bool
}

func (in *replyReader) text(size int) (text string) {
	if size < 0 || size > len(in.rest) {
		in.bad = true
		return ""
	}
	text, in.rest = in.rest[:size], in.rest[size:]
	return text
}

func (in *replyReader) number() int64 {
	var bytes [8]byte
	copy(bytes[:], in.text(8))
	return int64(math.Float64frombits(binary.LittleEndian.Uint64(bytes[:])))
}

func (in *replyReader) charge(p *part) *charge {
	return &p.charges[min(max(in.number(), 0), int64(len(p.charges)-1))]
}

// A note is a key in which reserve.lua keeps the number and the reply of its
// last command. When go-redis repeats a command because the reply was lost, the
// repeat finds its own number there and changes nothing. Commands use a note one
// after another, so calls leave no keys of their own. A note lasts 15 seconds. A
// later repeat counts the call twice, which is safe.
type note struct {
	name   string
	number int64
}

// serverTag is the hash tag of the notes on a single server.
var serverTag = hashTag("")

// A notePool has the notes that no command is using.
type notePool struct {
	mu   sync.Mutex
	free []note
}

func (p *notePool) take() note {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return note{"ran:" + randomName(), 1}
	}
	n := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	n.number++
	return n
}

func (p *notePool) put(n note) {
	const most = 1024 // after a burst on a cluster, the rest are dropped
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) < most {
		p.free = append(p.free, n)
	}
}

// release runs release.lua for each part. It gives a counter's charge back once for each name.
func (s *Store) release(ctx context.Context, parts []part, name string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, releaseNoteLife/10) // no retry may outlast the note
	defer cancel()
	for _, p := range parts {
		keys := make([]string, 2*len(p.charges))
		for i := range p.charges {
			keys[i], keys[len(p.charges)+i] = p.charges[i].key, p.charges[i].key+":"+name
		}
		err = errors.Join(err, releaseScript.Run(ctx, s.client, keys, p.appendCharges(nil), p.id[:], releaseNoteLife.Milliseconds()).Err())
	}
	return err
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, now time.Time, key store.Key) (spent store.Amount, resetsIn time.Duration, err error) {
	if err := check(&store.Reservation{Time: now, Charges: []store.Charge{{Key: key}}}); err != nil {
		return 0, 0, wrap(err)
	}
	err = s.attempt(ctx, func(bool) error {
		reply, err := readScript.Run(ctx, s.client, []string{s.keyOf(&key, key.String())}, kindCodes[key.Kind], now.UnixMicro()).Text()
		in := replyReader{rest: reply}
		spent, resetsIn = store.Amount(in.number()), time.Duration(in.number())*time.Microsecond
		return err
	})
	return spent, resetsIn, err
}

func nameOf(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func randomName() string {
	var id [16]byte
	rand.Read(id[:])
	return nameOf(id)
}
