package learn

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/callgate/callgate/internal/vet/risk"
)

// Grants are told apart by a hash, which bounds memory. Those that
// collide count as one, so a rate can come out higher but never lower.
const grantBuckets = 256

func bucketOf(grant string) int { return int(crc32.ChecksumIEEE([]byte(grant)) % grantBuckets) }

// span is how many seconds a limit of a minute may count a call: a sliding window gives quota back up to 5% late.
const span = 64

// A meter finds the most calls that one grant made in a minute. A nil meter has seen none.
type meter struct {
	windows map[int]*window
	peak    int
}

type window struct {
	calls  [span]int32 // in each of the latest seconds
	latest int64
	sum    int32
}

func (m *meter) add(bucket int, at time.Time) {
	if m == nil {
		return
	}
	if m.windows == nil {
		m.windows = map[int]*window{}
	}
	now, w := max(at.Unix(), 0), m.windows[bucket]
	if w == nil || now-w.latest >= span {
		w = &window{latest: now}
		m.windows[bucket] = w
	}
	for w.latest < now {
		w.latest++
		w.sum -= w.calls[w.latest%span]
		w.calls[w.latest%span] = 0
	}
	w.calls[w.latest%span]++
	w.sum++
	m.peak = max(m.peak, int(w.sum))
}

// limit returns a rate of at least twice the peak. It keeps a lower one that the recorded calls stayed within.
func (m *meter) limit(given string, category risk.Category) string {
	if m == nil {
		return given
	}
	least, kept := 60, 0
	if category.Dangerous() {
		least = 10
	}
	rate := max(least, (2*m.peak+9)/10*10)
	if _, err := fmt.Sscanf(given, "%d/minute", &kept); err == nil && m.peak <= kept {
		rate = min(rate, kept)
	}
	return fmt.Sprint(rate, "/minute")
}
