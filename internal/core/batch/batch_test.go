package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitersShareTheNextRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs [][]int
		gate := make(chan struct{})
		q := &Queue[int]{Workers: 1, Size: 3, Run: func(_ context.Context, items []int) error {
			runs = append(runs, items)
			<-gate
			return nil
		}}
		impatient, giveUp := context.WithCancel(t.Context())
		for i := range 6 {
			ctx, want := t.Context(), error(nil)
			if i == 2 {
				ctx, want = impatient, context.Canceled
			}
			go func() {
				if err := q.Do(ctx, Place{}, i); !errors.Is(err, want) {
					t.Errorf("item %d: got %v, want %v", i, err, want)
				}
			}()
			synctest.Wait()
		}
		giveUp()
		close(gate)
		synctest.Wait()
		if want := [][]int{{0}, {1, 3, 4}, {5}}; !slices.EqualFunc(runs, want, slices.Equal) || len(q.lanes) != 0 {
			t.Errorf("got the runs %v and %d lanes, want %v and none", runs, len(q.lanes), want)
		}
	})
}

func TestARunThatHangsHoldsNoCallerPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		q := &Queue[int]{Workers: 1, Size: 1, MayHang: true, Run: func(context.Context, []int) error {
			<-gate
			return nil
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		for range 2 { // the second is late from the start
			if err := q.Do(ctx, Place{}, 1); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
		close(gate)
		if synctest.Wait(); len(q.lanes) != 0 {
			t.Error("the worker was not freed")
		}
	})
}

func TestCallersTakeTurnsAndWorkFillsABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs []string
		gate := make(chan struct{})
		q := &Queue[string]{Workers: 1, Size: 10, Run: func(_ context.Context, items []string) error {
			runs = append(runs, strings.Join(items, " "))
			<-gate
			return nil
		}}
		for _, item := range []string{"A1", "A2", "A3", "A4", "b1", "b2", "c1"} {
			place := Place{Caller: item[:1], Work: map[string]int{"A": 10}[item[:1]]}
			go func() { _ = q.Do(t.Context(), place, item) }()
			synctest.Wait()
		}
		close(gate)
		synctest.Wait()
		if want := []string{"A1", "A2", "b1 c1 A3", "b2 A4"}; !slices.Equal(runs, want) {
			t.Errorf("got the runs %q, want %q", runs, want)
		}
	})
}

func TestPanicReachesEachCallerAndNoOtherLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, panics := make(chan struct{}), make(chan any)
		q := &Queue[bool]{Workers: 1, Size: 9, Run: func(_ context.Context, broken []bool) error {
			if broken[0] {
				<-gate
				panic("broken")
			}
			return nil
		}}
		for range 3 {
			go func() {
				defer func() { panics <- recover() }()
				_ = q.Do(t.Context(), Place{Lane: "stuck"}, true)
			}()
		}
		synctest.Wait()
		if err := q.Do(t.Context(), Place{Lane: "other"}, false); err != nil {
			t.Error(err)
		}
		close(gate)
		for range 3 {
			if got := <-panics; got != "broken" {
				t.Errorf("recovered %v", got)
			}
		}
	})
}
