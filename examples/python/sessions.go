package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// maxSessions bounds the number of Python processes that wait for code.
const maxSessions = 8

// sessions holds the inline sessions by name. One whose process has ended stays
// until its next run, which tells the model where the variables went.
type sessions struct {
	dir string

	mu   sync.Mutex
	byID map[string]*session
}

func newSessions(dir string) *sessions {
	return &sessions{dir: dir, byID: make(map[string]*session)}
}

func (all *sessions) run(ctx context.Context, id string, env environment, code string) (string, error) {
	for retried := false; ; retried = true {
		s, restarted, err := all.open(id, env)
		if err != nil {
			return "", err
		}
		output, err := s.run(ctx, code)
		if errors.Is(err, errStale) && !retried {
			continue
		}
		if restarted {
			output = withNote(output, "this is a new session: the last one had ended, and its variables are lost")
		}
		return report(output, err)
	}
}

// open returns the session of that name, and starts it if need be. At the bound
// it refuses: to end the oldest session would lose someone's work.
func (all *sessions) open(id string, env environment) (s *session, restarted bool, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s, known := all.byID[id]
	if known && !s.ended() {
		if s.env.Python != env.Python {
			return nil, false, fmt.Errorf("session %q runs in environment %q, not %q: name that environment, use another session_id, or call clear_session", id, s.env.Name, env.Name)
		}
		return s, false, nil
	}
	if len(all.byID) == maxSessions {
		maps.DeleteFunc(all.byID, func(_ string, s *session) bool { return s.ended() })
	}
	if len(all.byID) == maxSessions {
		return nil, false, fmt.Errorf("there are already %d sessions, %q: use one of them, or end one with clear_session", maxSessions, slices.Sorted(maps.Keys(all.byID)))
	}
	if s, err = startSession(all.dir, env); err != nil {
		return nil, false, fmt.Errorf("cannot start session %q: %w", id, err)
	}
	all.byID[id] = s
	return s, known, nil
}

type sessionList struct {
	Sessions []sessionInfo `json:"sessions"`
}

type sessionInfo struct {
	ID          string `json:"session_id"`
	Environment string `json:"environment"`
	Runs        int64  `json:"runs"`
	Busy        bool   `json:"busy"`
}

func (all *sessions) list(context.Context, struct{}) (sessionList, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	infos := []sessionInfo{}
	for _, id := range slices.Sorted(maps.Keys(all.byID)) {
		if s := all.byID[id]; !s.ended() {
			infos = append(infos, sessionInfo{ID: id, Environment: s.env.Name, Runs: s.runs.Load(), Busy: len(s.turn) > 0})
		}
	}
	return sessionList{infos}, nil
}

type clearArgs struct {
	ID string `json:"session_id"`
}

func (all *sessions) clear(_ context.Context, args clearArgs) (string, error) {
	all.mu.Lock()
	s := all.byID[args.ID]
	delete(all.byID, args.ID)
	all.mu.Unlock()
	if s == nil {
		return fmt.Sprintf("There is no session %q.", args.ID), nil
	}
	s.end()
	return fmt.Sprintf("Cleared session %q.", args.ID), nil
}

func (all *sessions) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byID {
		s.end()
	}
}
