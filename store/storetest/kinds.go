package storetest

import (
	"time"

	"github.com/callgate/callgate"
)

var (
	fixed      = []callgate.Kind{callgate.Fixed}
	sliding    = []callgate.Kind{callgate.Sliding}
	bucket     = []callgate.Kind{callgate.Bucket}
	concurrent = []callgate.Kind{callgate.Concurrent}
	notBucket  = []callgate.Kind{callgate.Fixed, callgate.Sliding, callgate.Concurrent}
)

// kindRules hold for some kinds.
var kindRules = []rule{
	{"largest_max", "amounts stay exact up to the largest Max", notBucket, func(t *trial) {
		const largest = 9_000_000_000 * unit
		r := t.admit(t.charge("c", largest-3, largest))
		t.refuse(t.charge("c", largest, largest))
		t.fill(3, t.charge("c", 1, largest))
		t.release(r)
		t.refuse(t.charge("c", largest-2, largest))
		t.admit(t.charge("c", largest-3, largest))
	}},

	{"release", "Release gives back the cost, and no more", notBucket, func(t *trial) {
		t.admit(t.charge("c", unit, 4*unit))
		r := t.admit(t.charge("c", 2*unit, 4*unit))
		t.at(10 * time.Minute)
		t.admit(t.charge("c", unit, 4*unit))
		t.release(r)
		t.fill(2, t.charge("c", unit, 4*unit))
	}},

	{"release_in_parts", "Release gives back only the charges that it gets, and may get the rest later", notBucket, func(t *trial) {
		first, second := t.charge("first", unit, unit), t.charge("second", unit, unit)
		r := t.admit(first, second, shared(second))
		t.release(r, first)
		t.refuse(second)
		t.fill(1, first)
		t.release(r, second, shared(second))
		t.refuse(first)
		t.fill(1, second)
		t.fill(1, shared(second))
	}},

	{"late_release", "a late Release credits no later window", notBucket, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		r, again := t.admit(c), t.admit(c)
		t.at(longestWait)
		t.release(again)
		t.fill(2, c)
		t.release(r)
		t.refuse(c)
	}},

	{"calendar", "a fixed window ends at Key.WindowEnd", fixed, func(t *trial) {
		const day = 24 * time.Hour
		for _, length := range []time.Duration{1500 * time.Millisecond, 7 * time.Minute, day, 7 * day, callgate.Month, 366 * day} {
			c := t.charge("c", unit, 2*unit)
			c.Key.Window = length
			for range 3 {
				end := c.Key.WindowEnd(t.now)
				t.wantWait(t.fill(2, c), end.Sub(t.now), end.Sub(t.now))
				t.now = end.Add(-time.Microsecond)
				t.refuse(c)
				t.now = end
			}
		}
	}},

	{"one_window", "what a sliding counter spent at one of a few instants is back exactly one window later", sliding, func(t *trial) {
		c := t.charge("c", unit, 3*unit)
		t.at(20 * time.Minute)
		t.admit(c)
		t.at(20*time.Minute + time.Second)
		t.wantWait(t.fill(2, c), window-time.Second, window-time.Second)
		t.at(20*time.Minute + window - time.Microsecond)
		t.refuse(c)
		t.at(20*time.Minute + window)
		t.wantWait(t.fill(1, c), time.Second, time.Second)
		t.at(20*time.Minute + window + time.Second)
		t.fill(2, c)
	}},

	{"any_interval", "a sliding counter admits at most Max in any interval of one window, and is at most 5% late", sliding, func(t *trial) {
		const most, step = 50, 37 * time.Second
		c := t.charge("c", unit, most*unit)
		var admitted []time.Time
		for ; t.now.Before(start.Add(3 * window)); t.now = t.now.Add(step) {
			since := longestWait // how long ago the charge was made that must have come back
			if len(admitted) >= most {
				since = t.now.Sub(admitted[len(admitted)-most])
			}
			if since < window {
				t.refuse(c)
			} else if since >= longestWait {
				t.admit(c)
				admitted = append(admitted, t.now)
			}
		}
	}},

	{"refill", "a bucket starts with Burst, refills Max each window, and holds no more than Burst", bucket, func(t *trial) {
		c := t.charge("c", unit, 60*unit)
		c.Burst = 5 * unit
		t.wantWait(t.fill(5, c), time.Minute, time.Minute)
		t.at(150 * time.Second)
		t.wantWait(t.fill(2, c), 30*time.Second, 30*time.Second)
		t.at(window)
		t.fill(5, c)
	}},

	{"release", "Release gives a bucket back what it has not yet refilled", bucket, func(t *trial) {
		c := t.charge("c", unit, 3*unit)
		t.admit(c)
		t.release(t.admit(c))
		r := t.admit(c)
		t.fill(1, c)
		t.at(window)
		t.fill(3, c)
		t.release(r)
		t.refuse(c)
	}},

	{"changed_burst", "what a bucket has spent survives a change of Burst", bucket, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		t.fill(2, c)
		c.Burst = 5 * unit
		t.fill(3, c)
		c.Burst = unit
		t.refuse(c)
	}},

	{"slots", "a concurrent charge is held for one window, or until its own reservation is released", concurrent, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		t.at(10 * time.Minute)
		t.admit(c)
		t.at(30 * time.Minute)
		second := t.admit(c)
		t.at(40 * time.Minute)
		t.release(second)
		t.wantWait(t.fill(1, c), 30*time.Minute, 30*time.Minute)
		t.at(70 * time.Minute)
		t.wantWait(t.fill(1, c), 30*time.Minute, 30*time.Minute)
	}},
}
