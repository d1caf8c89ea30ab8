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
	//go:embed bound.lua
	boundSource string
	//go:embed forget.lua
	forgetSource string

	recallScript   = redis.NewScript(recallSource)
	rememberScript = redis.NewScript(setsSource + boundSource + rememberSource)
	forgetScript   = redis.NewScript(setsSource + boundSource + forgetSource)
	boundScript    = redis.NewScript(setsSource + boundSource + "return {live(chosen, tonumber(ARGV[1])), countedValues(ARGV[1])}")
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
	return s.attempt(ctx, func(together bool) error {
		commands := setCommands(facts, together)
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
				c.keys, c.args = append(c.keys, s.keyOf(&group.Key, group.Name)), append(c.args, digests)
			}
		}
		err := s.runAll(ctx, recallScript, commands)
		for i := 0; i < len(commands) && err == nil; i++ {
			err = commands[i].readRecall(now.UnixMicro(), facts)
		}
		return err
	})
}

func (c *setCommand) readRecall(now int64, facts []store.Fact) error {
	reply, err := c.result.Text()
	if err != nil {
		return err
	}
	in := replyReader{rest: reply}
	for _, group := range c.groups {
		full, latest := in.text(1) == "\x01", in.number()
		for _, i := range group.Indexes {
			until := latest
			if facts[i].Value != "" {
				until = in.number()
			}
			values.Answer(&facts[i], now, until, full)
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
	return s.attempt(ctx, func(together bool) error {
		commands := setCommands(facts, together)
		for _, c := range commands {
			c.keys, c.args = s.grantKeys(c.slot, grant), append(c.args, now.UnixMicro(), s.quota.Counters, s.quota.Values)
			for _, group := range c.groups {
				packed := appendFlag(make([]byte, 0, 1+24*len(group.Indexes)), group.Key.Session != "")
				for _, i := range group.Indexes {
					digest := values.Hash(group.Name, facts[i].Value)
					packed = appendNumbers(append(packed, digest[:]...), now.Add(facts[i].For).UnixMicro())
				}
				c.keys, c.args = append(c.keys, s.keyOf(&group.Key, group.Name)), append(c.args, packed)
				if group.Key.Session != "" {
					c.keys = append(c.keys, s.sessionKeys(&group.Key)...)
				}
			}
		}
		if err := s.runAll(ctx, rememberScript, commands); err != nil {
			return err
		}
		if slices.ContainsFunc(commands, func(c *setCommand) bool { return c.result.Val() != int64(0) }) {
			return s.quota.Exceeded(store.ErrFull)
		}
		return nil
	})
}

// Forget implements [store.Store]. After an error some keys may have been deleted.
func (s *Store) Forget(ctx context.Context, keys []store.Key) error {
	return s.attempt(ctx, func(bool) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = s.forget(ctx, &keys[i])
		}
		return err
	})
}

func (s *Store) forget(ctx context.Context, k *store.Key) error {
	switch k.Kind {
	case store.KindSession:
		return s.forgetSessions(ctx, k, []string{k.WholeSession().String()})
	case store.KindBound:
		sessions, err := s.client.ZRange(ctx, s.sessionKeys(k)[1], 0, -1).Result()
		if err == nil {
			err = s.forgetSessions(ctx, k, sessions)
		}
		for _, slot := range boundSlots(k.Owner) {
			if err == nil {
				err = s.client.Del(ctx, s.grantKeys(slot, k.Owner)...).Err()
			}
		}
		return err
	}
	return s.delete(ctx, k, []string{k.String()})
}

// forgetSessions deletes what the named sessions of k's owner list, and then the lists.
func (s *Store) forgetSessions(ctx context.Context, k *store.Key, sessions []string) error {
	for sessions := range slices.Chunk(sessions, chargesPerScript) {
		lists, err := s.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, name := range sessions {
				pipe.ZRange(ctx, s.keyOf(k, name), 0, -1)
			}
			return nil
		})
		var names []string
		for _, list := range lists {
			names = append(names, list.(*redis.StringSliceCmd).Val()...)
		}
		if err == nil && len(names) > 0 {
			err = s.delete(ctx, k, append(names, sessions...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delete runs forget.lua on the keys of k's owner that have these names.
func (s *Store) delete(ctx context.Context, k *store.Key, names []string) error {
	for names := range slices.Chunk(names, chargesPerScript) {
		keys := append(s.grantKeys("", k.Owner), s.sessionKeys(k)[1])
		for _, name := range names {
			keys = append(keys, s.keyOf(k, name))
		}
		if err := forgetScript.Run(ctx, s.client, keys).Err(); err != nil {
			return err
		}
	}
	return nil
}

// boundSlots returns the slots in which a cluster counts a grant's bound: for
// its own counters, and for the servers'. Each policy's slot is not known here.
func boundSlots(grant string) []string { return slices.Compact([]string{hashTag(grant), serverTag}) }

// Bound implements [store.Store]. On a cluster it returns the fullest part.
func (s *Store) Bound(ctx context.Context, now time.Time, grant string) (store.Bound, error) {
	var counters, counted int64
	err := s.attempt(ctx, func(bool) error {
		for _, slot := range boundSlots(grant) {
			reply, err := boundScript.Run(ctx, s.client, s.grantKeys(slot, grant), now.UnixMicro()).Int64Slice()
			if err != nil {
				return err
			}
			counters, counted = max(counters, reply[0]), max(counted, reply[1])
		}
		return nil
	})
	return values.BoundOf(s.quota, counters, counted), err
}

// setCommands sorts the facts' sets into as few commands as Redis allows.
func setCommands(facts []store.Fact, together bool) (commands []*setCommand) {
	for _, group := range values.Groups(facts) {
		slot := ""
		if !together {
			slot = hashTag(group.Key.Owner)
		}
		at := slices.IndexFunc(commands, func(c *setCommand) bool { return c.slot == slot })
		if at < 0 {
			at, commands = len(commands), append(commands, &setCommand{slot: slot})
		}
		commands[at].groups = append(commands[at].groups, group)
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
