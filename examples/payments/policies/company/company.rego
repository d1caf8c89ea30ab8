# Holds for every role. No role's policy can loosen it.
package callgate

daily_cap := object.get(data.daily_caps, input.caller.grant, data.default_daily_cap)

# A rule whose data is missing does not fire, so allow nothing without the data.
allow if {
	is_number(daily_cap)
	is_number(data.largest_payment)
	is_array(data.suspended)
}

hide if input.caller.grant in data.suspended

moves_money if input.tool in {"create_charge", "refund_charge"}

deny contains sprintf("No payment may be over %d cents.", [data.largest_payment]) if {
	moves_money
	input.args.amount > data.largest_payment
}

limits contains {
	"counter": "spend",
	"window": "day",
	"max": daily_cap,
	"increment_from": "args.amount",
	"refund": true,
	"on_deny": sprintf("You may move %d cents a day.", [daily_cap]),
} if moves_money
