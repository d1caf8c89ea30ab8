package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

func TestOutputSaysWhatHappened(t *testing.T) {
	testenv.Program(t, "sh")
	// The clock's minute turns during the run, which must give no more calls.
	now := time.Date(2030, 1, 7, 12, 0, 52, 0, time.UTC)
	var out strings.Builder
	err := run(t.Context(), &out, &callgate.Options{
		Now:     func() time.Time { return now },
		Observe: func(context.Context, callgate.Event) { now = now.Add(time.Second) },
	})
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]int{"  denied  ": 3, "allowed  hello": 10, "echo hello 11       limited": 1, "Retry in 50 s.": 1} {
		if got := strings.Count(out.String(), part); got != want {
			t.Errorf("%q stands %d times, want %d, in:\n%s", part, got, want, &out)
		}
	}
}

func TestTenAMinuteNeedsNoOptions(t *testing.T) {
	testenv.Program(t, "sh")
	var out strings.Builder
	if err := run(t.Context(), &out, nil); err != nil || !strings.Contains(out.String(), "allowed  hello 10") {
		t.Errorf("%v\n%s", err, &out)
	}
}
