// Package callgate enforces a policy on MCP tool calls: which tools a caller may
// see and call, with which arguments, how often, and when a person must agree.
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
// # How a call flows
//
//  1. An adapter turns the SDK's request into a [Call]. [Guard.Install] is the one
//     for mcp-go; [Guard.Do] needs no SDK; [Guard.Serve] is for writing another.
//  2. The [Guard] finds out who the [Caller] is.
//  3. An [Evaluator], such as a [Policy], gives a [Decision]: allow, deny or ask,
//     and which limits apply. It never touches a counter.
//  4. A [Store] reserves all of the call's charges or none. It never sees a policy.
//  5. The handler runs, or the caller gets a [Refusal].
//  6. Refunds are made, and one [Event] reports it all.
//
// # Other packages
//
// Package policytest unit-tests a policy, rego evaluates Rego, store/sqlitestore
// and store/redisstore keep counters outside the process, gosdk guards a server
// built on the official Go SDK, and otelgate reports to OpenTelemetry.
package callgate
