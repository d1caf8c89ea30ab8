package main

import (
	"errors"
	"fmt"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/grantfile"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
)

// A policySet is the policies of --policy, and the grants of --grants with their own.
type policySet struct {
	paths      []string
	grantsFile string
	grants     map[string]grantfile.Grant
	loaded     map[string]callgate.Evaluator // by path; nil for one that does not load
}

// loadPolicySet fails if anything is at fault, and reports the faults of all the policies. The grants file may be "".
func loadPolicySet(paths []string, grantsFile string) (s *policySet, err error) {
	s = &policySet{paths: paths, grantsFile: grantsFile, loaded: map[string]callgate.Evaluator{}}
	for _, path := range paths {
		excuseFromDataWarning(path)
	}
	for _, path := range paths {
		policy, fault := loadPolicy(path)
		s.loaded[path], err = policy, errors.Join(err, fault)
	}
	if err != nil || grantsFile == "" {
		return s, err
	}
	s.grants, err = grantfile.Read(grantsFile)
	for name := range s.grants {
		_, fault := s.of(name)
		err = errors.Join(err, fault)
	}
	if err != nil {
		return nil, fmt.Errorf("--grants: %w", err)
	}
	return s, nil
}

// of returns the policies that apply to a grant, and loads its own if that is new.
func (s *policySet) of(grant string) (policies []callgate.Evaluator, err error) {
	for _, path := range s.paths {
		policies = append(policies, s.loaded[path])
	}
	path := s.grants[grant].PolicyPath(s.grantsFile)
	if path == "" {
		return policies, nil
	}
	if s.loaded[path] == nil {
		s.loaded[path], err = loadPolicy(path)
	}
	if err == nil {
		err = checkMemoryIsApart(policies, s.loaded[path])
	}
	if err != nil {
		return nil, fmt.Errorf("the policy of the grant %q: %w", grant, err)
	}
	return append(policies, s.loaded[path]), nil
}

// loadWithGrants returns what a gateway with these flags enforces for each caller.
func loadWithGrants(paths []string, grantsFile string) (callgate.Evaluator, error) {
	s, err := loadPolicySet(paths, grantsFile)
	if err != nil {
		return nil, err
	}
	return callgate.Select(func(c callgate.Caller) callgate.Evaluator {
		policies, _ := s.of(c.Grant) // loadPolicySet has loaded them all, and found no fault
		return callgate.All(policies...)
	}), nil
}

// checkMemoryIsApart fails if a grant's policy remembers values that the gateway's
// would then permit. Policies share those if they have the same name.
func checkMemoryIsApart(base []callgate.Evaluator, policy callgate.Evaluator) error {
	for _, own := range declaredMemory(policy) {
		for _, other := range declaredMemory(base...) {
			if own.Remembered && own.Name == other.Name && own.ValuesPer == other.ValuesPer {
				return fmt.Errorf(`it could add values to the memory %q of a --policy, since the two have the same name; give it a "name" of its own`, own.Name)
			}
		}
	}
	return nil
}

func declaredMemory(policies ...callgate.Evaluator) (declared []*memory.Declaration) {
	for _, policy := range policies {
		if about := eval.AboutOf(policy); about != nil {
			declared = append(declared, about.Memory...)
		}
	}
	return declared
}
