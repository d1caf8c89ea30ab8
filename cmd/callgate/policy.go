package main

import (
	"github.com/callgate/callgate"
)

// loadPolicy loads the policy at a path.
func loadPolicy(path string) (callgate.Evaluator, error) {
	return evaluator(callgate.Load(path))
}

// evaluator keeps a nil policy from becoming an Evaluator that is not nil.
func evaluator[P callgate.Evaluator](policy P, err error) (callgate.Evaluator, error) {
	if err != nil {
		return nil, err
	}
	return policy, nil
}
