package bench

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"
)

type contender struct {
	name string
	call func() error
}

// race gives the contenders short turns in random order, since a shared machine
// drifts more between two runs than they differ. It reports the mean time of
// each, and its ratio to the first.
func race(b *testing.B, callsInATurn int, contenders ...contender) {
	totals := make([]float64, len(contenders))
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) {
			began := time.Now()
			for range callsInATurn {
				if err := contenders[i].call(); err != nil {
					b.Fatal(contenders[i].name, ": ", err)
				}
			}
			totals[i] += float64(time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(totals[i]/float64(b.N*callsInATurn), c.name+"-ns")
		if i > 0 {
			b.ReportMetric(totals[i]/totals[0], c.name+"/"+contenders[0].name)
		}
	}
}

// check returns an error unless a call went as it should.
func check(ok bool, err error) error {
	if err == nil && !ok {
		return errors.New("the call was not allowed")
	}
	return err
}
