package args

import (
	"fmt"
	"maps"
	"slices"

	"github.com/callgate/callgate/internal/core/schema"
)

// An objectCheck is a checker's work on one object.
type objectCheck struct {
	at      *view
	own     *Place
	depth   int
	given   int // how many of the members that are read have a value
	doubted map[string]any
}

// object returns the object, or a copy of it if it has doubts to mark. It narrows the view's schema.
func (c *checker) object(sent map[string]any, at *view, depth int) (object map[string]any, marked bool) {
	o := objectCheck{at: at, own: at.own(), depth: depth}
	if len(at.schema) > 1 {
		at.schema = c.narrow(sent, at)
	}
	for key, member := range sent {
		if c.err == nil {
			c.member(&o, key, member)
		}
	}
	if at.schema.Known() && !c.gaps {
		c.gaps = o.given < len(o.own.members) && o.own.defaults || at.whole && (lacksAny(sent, at.schema.Names()) || at.schema.IsCutOff())
	}
	if o.doubted == nil {
		return sent, false
	}
	object = maps.Clone(sent)
	maps.Copy(object, o.doubted)
	return object, true
}

func (c *checker) member(o *objectCheck, key string, member any) {
	s := o.at.schema
	place := c.among(o.own.near(key), key, s)
	if o.at.whole && c.err == nil {
		c.checkCase(key, o.at)
	}
	switch {
	case c.err != nil, place == nil && !o.at.whole:
		return
	case isNull(member):
		c.gaps = c.gaps || s.Known()
		return
	case place != nil:
		o.given++
	}
	if checked, differs := c.value(member, o.at.to(place, s.Property(key)), o.depth+1); differs {
		if o.doubted == nil {
			o.doubted = map[string]any{}
		}
		o.doubted[key] = checked
	}
}

// among returns the place of a key, or nil. It fails if a handler could take the key for another that is read.
func (c *checker) among(places []*Place, key string, s schema.Schema) (found *Place) {
	for _, read := range places {
		if read.step.Key == key {
			found = read
		} else if mistakable(key, read.step.Key, s) {
			c.err = fmt.Errorf("a key differs from %s only by letter case", read.path)
		}
	}
	return found
}

// narrow returns the branches of a union that an object can match, and checks the keys that those do not declare.
func (c *checker) narrow(sent map[string]any, at *view) schema.Schema {
	matched := at.schema.Narrow(sent)
	if len(matched) == len(at.schema) {
		return matched
	}
	for key := range sent {
		if matched.Declares(key) {
			continue
		}
		c.gaps = c.gaps || isStray(key, at.schema, matched)
		if matched.MistakesForTag(key, sent) {
			c.err = fmt.Errorf("two keys in %s differ only by letter case", at.place.path)
		}
	}
	return matched
}

// checkCase fails if a handler could take a key, in an object that is read whole, for another that the rules may read.
func (c *checker) checkCase(key string, at *view) {
	s := at.schema
	isTaken := func(other string) bool { return mistakable(key, other, s) }
	if slices.ContainsFunc(c.reads.words.like(key), isTaken) || !s.Declares(key) && slices.ContainsFunc(s.Names(), isTaken) {
		c.err = fmt.Errorf("a key in %s differs only by letter case from one that the policy may read", at.place.path)
	}
}
