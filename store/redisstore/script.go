package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
)

var (
	//go:embed reserve.lua
	reserveSource string
	//go:embed release.lua
	releaseSource string

	reserveScript = redis.NewScript(reserveSource)
	releaseScript = redis.NewScript(releaseSource)
)

// A script leaves a note that it has run, so that a repeat by go-redis changes
// nothing. A repeat that outlasts its note would count a call twice, which is
// safe, or refund it twice, which is not; hence the difference.
const (
	reserveNoteLife = 15 * time.Second
	releaseNoteLife = 15 * time.Minute
)

// kindCodes are the scripts' numbers for the kinds.
var kindCodes = map[callgate.Kind]byte{callgate.Fixed: 1, callgate.Sliding: 2, callgate.Bucket: 3, callgate.Concurrent: 4}

// A batch is the charges that one run of a script handles.
type batch struct {
	tag     string
	charges []charge
}

type charge struct {
	callgate.Charge
	index int // in the reservation
	key   string
	time  time.Time
}

// check refuses what the scripts could not count.
func check(r callgate.Reservation) error {
	// Doubles hold microseconds exactly, with room for the longest wait, for these years.
	if year := r.Time.Year(); year < 1900 || year > 2150 {
		return fmt.Errorf("the time %v is not between the years 1900 and 2150", r.Time)
	}
	for i := range r.Charges {
		if kind := r.Charges[i].Key.Kind; kindCodes[kind] == 0 {
			return fmt.Errorf("counter kind %q: %w", kind, errors.ErrUnsupported)
		}
	}
	return nil
}

// pack returns each charge as a byte for its kind and six little-endian doubles.
func (b batch) pack() []byte {
	packed := make([]byte, 0, len(b.charges)*(1+6*8))
	for i := range b.charges {
		c := &b.charges[i]
		packed = append(packed, kindCodes[c.Key.Kind])
		for _, n := range [...]int64{
			c.time.UnixMicro(), c.Key.Window.Microseconds(), c.Key.WindowEnd(c.time).UnixMicro(),
			int64(c.Cost), int64(c.Max), int64(c.Burst),
		} {
			packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(float64(n)))
		}
	}
	return packed
}

func (b batch) keys(extra int) []string {
	keys := make([]string, len(b.charges), len(b.charges)+extra)
	for i := range b.charges {
		keys[i] = b.charges[i].key
	}
	return keys
}

// reserve runs reserve.lua. After an admission each charge has the time at
// which it was counted, which is later than asked if another clock is ahead.
func (s *Store) reserve(ctx context.Context, b batch, id [16]byte, probe bool) (callgate.Receipt, error) {
	args := []any{b.pack(), id[:], reserveNoteLife.Milliseconds()}
	if probe {
		args = args[:2]
	}
	// The note has a name of its own, so that a caller who reuses an ID gets no free call.
	keys := append(b.keys(1), s.prefix+b.tag+"ran:"+randomName())
	reply, err := reserveScript.Run(ctx, s.client, keys, args...).Result()
	if err != nil {
		return callgate.Receipt{}, err
	}
	switch reply := reply.(type) {
	case string:
		if len(reply) != 8*len(b.charges) {
			break
		}
		for i := 0; i < len(b.charges) && !probe; i++ {
			b.charges[i].time = time.UnixMicro(int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[8*i:][:8])))))
		}
		return callgate.Receipt{Admitted: true}, nil
	case []any:
		index, wait := reply[0].(int64), reply[1].(int64)
		return callgate.Receipt{Index: b.charges[index].index, Wait: time.Duration(wait) * time.Microsecond}, nil
	}
	return callgate.Receipt{}, fmt.Errorf("unexpected reply %q", reply)
}

// release runs release.lua for each batch. It gives a counter's charge back once for each name.
func (s *Store) release(ctx context.Context, batches []batch, id [16]byte, name string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, releaseNoteLife/10) // no retry may outlast the note
	defer cancel()
	for _, b := range batches {
		keys := b.keys(len(b.charges))
		for i := range b.charges {
			keys = append(keys, b.charges[i].key+":"+name)
		}
		err = errors.Join(err, releaseScript.Run(ctx, s.client, keys, b.pack(), id[:], releaseNoteLife.Milliseconds()).Err())
	}
	return err
}

func nameOf(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func randomName() string {
	var id [16]byte
	rand.Read(id[:])
	return nameOf(id)
}
