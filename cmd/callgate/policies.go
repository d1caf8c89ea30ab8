package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/grantfile"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
)

// loadPolicies loads the policies that a repeated --policy names, and reports the faults of all.
func loadPolicies(paths []string) ([]callgate.Evaluator, error) {
	for _, path := range paths {
		excuseFromDataWarning(path)
	}
	policies, faults := make([]callgate.Evaluator, len(paths)), make([]error, len(paths))
	for i, path := range paths {
		policies[i], faults[i] = loadPolicy(path)
	}
	return policies, errors.Join(faults...)
}

// allOf is callgate.All, except that one policy stays itself.
func allOf(policies ...callgate.Evaluator) callgate.Evaluator {
	if len(policies) == 1 {
		return policies[0]
	}
	return callgate.All(policies...)
}

// A policySet is the policies of --policy, and the grants of --grants with their own.
type policySet struct {
	paths      []string
	grantsFile string
	grants     map[string]grantfile.Grant
	loaded     map[string]callgate.Evaluator // by path; nil for one that does not load
}

// loadPolicySet fails if anything is at fault. The grants file may be "".
func loadPolicySet(paths []string, grantsFile string) (*policySet, error) {
	s := &policySet{paths: paths, grantsFile: grantsFile, loaded: map[string]callgate.Evaluator{}}
	policies, err := loadPolicies(paths)
	for i, path := range paths {
		s.loaded[path] = policies[i]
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
	byGrant := map[string]callgate.Evaluator{}
	for _, name := range slices.AppendSeq([]string{""}, maps.Keys(s.grants)) {
		policies, _ := s.of(name) // loadPolicySet has found no fault
		byGrant[name] = allOf(policies...)
	}
	return callgate.Select(func(c callgate.Caller) callgate.Evaluator {
		if policy, listed := byGrant[c.Grant]; listed {
			return policy
		}
		return byGrant[""]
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
