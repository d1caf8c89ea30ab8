package rego

import (
	"bytes"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonval"
)

// Bounds on a limitCache. A limit may be computed from arguments, which clients choose.
const (
	maxCachedLimits = 1024
	maxCachedText   = 2048
)

// A limitCache saves compiling the same limit object for every call.
type limitCache struct {
	mu     sync.RWMutex
	byHash map[int]*cachedLimit
}

type cachedLimit struct {
	source ast.Value
	limit  callgate.Limit
}

func (p *Policy) limitsOf(run *evaluation) ([]callgate.Limit, error) {
	terms, err := p.elements(run, ruleLimits)
	if len(terms) == 0 {
		return nil, err
	}
	limits := make([]callgate.Limit, len(terms))
	for i, term := range terms {
		if limits[i], err = p.limit(term.Value); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

func (p *Policy) limit(source ast.Value) (limit callgate.Limit, _ error) {
	if cached := p.limits.get(source); cached != nil {
		return cached.limit, nil
	}
	if _, ok := source.(ast.Object); !ok {
		return limit, p.wrongType(ruleLimits+"[_]", "an object", source)
	}
	plain, err := ast.JSON(source)
	if err != nil {
		return limit, err
	}
	text := jsonval.Encode(plain)
	if limit, err = callgate.ParseLimit(p.prefix+ruleLimits, text); err != nil {
		return limit, err
	}
	limit.Rule, limit.Policy = p.prefix+ruleLimits+"/"+limit.Counter, p.name
	p.limits.put(text, limit)
	return limit, nil
}

func (c *limitCache) get(source ast.Value) *cachedLimit {
	c.mu.RLock()
	cached := c.byHash[source.Hash()]
	c.mu.RUnlock()
	if cached == nil || cached.source.Compare(source) != 0 {
		return nil
	}
	return cached
}

func (c *limitCache) put(text []byte, limit callgate.Limit) {
	if len(text) > maxCachedText {
		return
	}
	// Read anew, since a string of the rule's own value may be a slice of a large argument.
	source, err := ast.ValueFromReader(bytes.NewReader(text))
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byHash == nil || len(c.byHash) == maxCachedLimits {
		c.byHash = map[int]*cachedLimit{}
	}
	c.byHash[source.Hash()] = &cachedLimit{source, limit}
}
