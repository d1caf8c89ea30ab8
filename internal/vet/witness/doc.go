// Package witness compares two JSON policies. Where one admits more than the other,
// it finds a witness: a test that passes under the new policy and fails under the old.
//
// # What is compared
//
// A policy admits more if it runs a sequence of calls of which the other refuses one,
// asks about one, or shows less of a result. Both start with empty counters and memory.
// A few refusals do not count, since no rule forbids the call:
//
//   - one for the way that the arguments are spelled, such as "Amount" beside a rule on "amount";
//   - one because a store or a memory is full;
//   - one by a sliding limit that is late in giving back what was spent;
//   - one by a max_size that both policies have, of a result that only a new redaction makes fit.
//
// Each policy is taken by itself, and notifications outside any call are not compared.
//
// # How
//
// The names of tools, resources and prompts fall into a few classes ([scope]). Within
// one, each rule is a set of clauses over its conditions ([atom]). The constants of the
// conditions cut each value that they read ([variable]) into regions, and the guard's own
// code judges a sample of each ([row]).
//
// For each rule of one policy, the search asks whether a call could break it and yet
// pass the other. First it tries to prove that none could. There it assumes the worst of
// whatever samples cannot settle, such as a regular expression. Failing that, it builds calls
// from the samples and plays them through two real guards. If none is a witness, the rule
// is undecided. So only the proof must be right, and the building of calls may guess.
//
// Limits and memory outlast a call. A limit is proved by counters of the other policy that
// fill at least as fast. A condition on memory is proved by showing that, after the same
// calls, one policy's memory holds all that the other's does.
package witness

type object = map[string]any
