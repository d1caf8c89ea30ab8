package callgate

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/fingerprint"
)

const (
	watchInterval = 250 * time.Millisecond

	// maxRestlessLooks is how many checks in a row may find the file still changing before it is loaded anyway.
	maxRestlessLooks = 5
)

// Watch reloads the policy whenever the file or directory at path changes, and
// once at the start, so that an earlier change is not lost. If loading fails it
// logs that once and keeps the last good policy. It blocks until ctx ends, and
// returns ctx.Err().
//
// With a nil load it uses [Load]. If the guard has [All], it replaces only the policy
// that was loaded from that path. Any other evaluator needs a load that builds it again.
//
// Watch compares contents, so it sees an edit, a rename and a swapped symbolic
// link alike. In a directory it ignores names that start with a dot, except a
// Rego bundle's .manifest.
func (g *Guard) Watch(ctx context.Context, path string, load func(string) (Evaluator, error)) error {
	if load == nil {
		load = g.loadInPlace
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()

	var tried fingerprint.Sum
	seen, restless := fingerprint.Of(path), 0
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		previous := seen
		seen = fingerprint.Of(path)
		if seen == tried {
			restless = 0
			continue
		}
		// Half of a file can be a valid and laxer policy, so it must be at rest before and after it is read.
		restless++
		impatient := restless >= maxRestlessLooks
		if seen != previous && !impatient {
			continue
		}
		g.reloading.Lock()
		e, err := loadSafely(load, path)
		if fingerprint.Of(path) == seen || impatient {
			tried, restless = seen, 0
			g.adopt(ctx, path, e, err)
		}
		g.reloading.Unlock()
	}
}

func (g *Guard) loadInPlace(path string) (Evaluator, error) {
	p, err := Load(path)
	if err != nil {
		return nil, err
	}
	switch current := g.evaluator().(type) {
	case *Policy, nil:
		return p, nil
	case all:
		if parts, found := current.replace(path, p); found {
			return parts, nil
		}
	}
	return nil, errors.New("the file's policy would replace other rules too; give Watch a function that builds the whole evaluator")
}

// replace returns a copy that has p for the policy that was loaded from a path.
func (a all) replace(path string, p *Policy) (parts all, found bool) {
	parts = slices.Clone(a)
	for i, part := range a {
		switch part := part.(type) {
		case all:
			nested, inside := part.replace(path, p)
			parts[i], found = nested, found || inside
		case *Policy:
			if info := eval.AboutOf(part); info != nil && sameFile(info.Source, path) {
				parts[i], found = p, true
			}
		}
	}
	return parts, found
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func loadSafely(load func(string) (Evaluator, error), path string) (e Evaluator, err error) {
	defer contain.Catch("the loader", &err)
	if e, err = load(path); err == nil && isNil(e) {
		err = errors.New("the loader returned no evaluator")
	}
	return e, err
}

func (g *Guard) adopt(ctx context.Context, path string, e Evaluator, err error) {
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: could not reload the policy; keeping the last good one", "path", path, "error", err)
		return
	}
	current, _ := g.evaluator().(*Policy)
	if next, ok := e.(*Policy); ok && current != nil && next.digest == current.digest {
		return
	}
	g.SetEvaluator(e)
	g.logger().InfoContext(ctx, "callgate: loaded the policy", "path", path)
}
