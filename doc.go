// Package callgate enforces a policy on MCP tool calls: which tools a caller may
// see and call, with which arguments, how often, after having read what, when a
// person must agree, and what may come back. It judges resources and prompts too.
//
//	policy, err := callgate.Load("policy.json")
//	if err != nil {
//		log.Fatal(err)
//	}
//	s := server.NewMCPServer("python", "1.0.0", callgate.New(policy, nil).Install)
//
// From then on a call that the policy forbids never runs. Doubt refuses: so does
// an argument of the wrong type, and an error or a panic in any part.
//
// A limit of more than an hour, and a label, must outlast the process. For those,
// set [Options.Store]. [Check] adds a rule that is written in Go, and [All] and
// [Select] combine policies.
//
// # How a call flows
//
// [Guard.Install] guards an mcp-go server, and [Guard.Do] any function. Each call
// then takes the same path through the [Guard]:
//
//  1. Identify: who the [Caller] is.
//  2. Read: the arguments as they were sent, and any earlier round trip.
//  3. Decide: an [Evaluator], such as a [Policy], gives a [Decision]. It may read
//     what earlier calls left in memory, but it never touches a counter.
//  4. Approve: a person is asked, if the decision says so.
//  5. Reserve: a [Store] takes all of the call's charges or none.
//  6. Run: the handler runs, or the caller gets a [Refusal].
//  7. Inspect: the result is redacted or withheld, and memory is written.
//  8. Settle: slots are freed and refunds are made.
//  9. Report: one [Event] tells of it all.
//
// # Other packages
//
// Package policytest unit-tests and compares policies, rego evaluates Rego,
// store/sqlitestore and store/redisstore keep counters and memory outside the
// process, gosdk guards a server built on the official Go SDK, otelgate reports to
// OpenTelemetry, and replay tries a policy on recorded calls. Packages store and
// adapter are for those who write a store, or an adapter to another SDK.
package callgate
