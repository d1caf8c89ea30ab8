package callgate

import data.lib.money

role := data.roles[input.caller.claims.role]

allow if input.tool in role.tools

hide if not allow

deny contains sprintf("At most %s.", [money.dollars(data.max_charge)]) if input.args.amount > data.max_charge

ask contains "A large charge." if input.args.amount > 10000

limits contains {"counter": "spend", "window": "day", "max": role.cap, "increment_from": "args.amount"} if {
	input.tool == "charge"
}
