package redisstore

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

var (
	//go:embed recall.lua
	recallSource string
	//go:embed remember.lua
	rememberSource string

	recallScript   = redis.NewScript(recallSource)
	rememberScript = redis.NewScript(setsSource + rememberSource)
)

// A setCommand is one run of a script, for the sets in one slot.
type setCommand struct {
	slot   string
	groups []values.Group
	keys   []string
	args   []any
	result *redis.Cmd
}

// Recall implements [store.Store].
func (s *Store) Recall(ctx context.Context, now time.Time, facts []store.Fact) error {
	if err := checkTime(now); err != nil {
		return wrap(err)
	}
	return s.attempt(func(together bool) error {
		commands := s.setCommands(facts, together)
		for _, c := range commands {
			c.args = append(c.args, now.UnixMicro())
			for _, group := range c.groups {
				digests := make([]byte, 0, 16*len(group.Indexes))
				for _, i := range group.Indexes {
					if value := facts[i].Value; value != "" {
						digest := values.Hash(group.Name, value)
						digests = append(digests, digest[:]...)
					}
				}
				c.args = append(c.args, digests)
			}
		}
		err := s.runAll(ctx, recallScript, commands)
		for i := 0; i < len(commands) && err == nil; i++ {
			err = commands[i].readRecall(facts)
		}
		return err
	})
}

func (c *setCommand) readRecall(facts []store.Fact) error {
	reply, err := c.result.Text()
	if err != nil {
		return err
	}
	in := replyReader{rest: reply}
	for _, group := range c.groups {
		full, anything := in.text(1) == "1", in.text(1) == "1"
		for _, i := range group.Indexes {
			f := &facts[i]
			f.Held, f.Full = anything, full
			if f.Value != "" {
				f.Held = in.text(1) == "1"
			}
		}
	}
	if in.bad || in.rest != "" {
		return fmt.Errorf("unexpected reply %q", reply)
	}
	return nil
}

// Remember implements [store.Store]. After an error some values may have been written.
func (s *Store) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	if err := checkTime(now); err != nil {
		return wrap(err)
	}
	return s.attempt(func(together bool) error {
		commands := s.setCommands(facts, together)
		for _, c := range commands {
			c.args = append(c.args, now.UnixMicro(), s.bound)
			for _, group := range c.groups {
				packed := appendFlag(make([]byte, 0, 1+24*len(group.Indexes)), values.IsChosen(&group.Key))
				for _, i := range group.Indexes {
					digest := values.Hash(group.Name, facts[i].Value)
					packed = appendNumbers(append(packed, digest[:]...), now.Add(facts[i].For).UnixMicro())
				}
				c.args = append(c.args, packed)
			}
			if s.bound > 0 {
				c.keys = append(c.keys, s.chosenKey(c.slot, grant))
			}
		}
		if err := s.runAll(ctx, rememberScript, commands); err != nil {
			return err
		}
		if slices.ContainsFunc(commands, func(c *setCommand) bool { return c.result.Val() != int64(0) }) {
			return values.GrantFull(s.bound)
		}
		return nil
	})
}

// Forget implements [store.Store].
func (s *Store) Forget(ctx context.Context, keys []store.Key) error {
	_, err := s.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i := range keys {
			k, name := &keys[i], keys[i].String()
			pipe.Del(ctx, s.prefix+hashTag(k.Owner)+name)
			if values.IsChosen(k) {
				pipe.ZRem(ctx, s.chosenKey("", k.Owner), name)
			}
		}
		return nil
	})
	return wrap(err)
}

// setCommands sorts the facts' sets into as few commands as Redis allows.
func (s *Store) setCommands(facts []store.Fact, together bool) (commands []*setCommand) {
	for _, group := range values.Groups(facts) {
		tag, slot := hashTag(group.Key.Owner), ""
		if !together {
			slot = tag
		}
		at := slices.IndexFunc(commands, func(c *setCommand) bool { return c.slot == slot })
		if at < 0 {
			at, commands = len(commands), append(commands, &setCommand{slot: slot})
		}
		c := commands[at]
		c.groups, c.keys = append(c.groups, group), append(c.keys, s.prefix+tag+group.Name)
	}
	return commands
}

// runAll runs the commands in one round trip. A cluster's nodes get theirs at the same time.
func (s *Store) runAll(ctx context.Context, script *redis.Script, commands []*setCommand) error {
	if len(commands) == 1 {
		c := commands[0]
		c.result = script.Run(ctx, s.client, c.keys, c.args...)
		return c.result.Err()
	}
	_, err := s.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, c := range commands {
			c.result = script.Eval(ctx, pipe, c.keys, c.args...) // a pipeline cannot fall back from EVALSHA
		}
		return nil
	})
	return err
}
