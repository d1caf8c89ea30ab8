package callgate_test

import data.callgate

charge(role, amount) := {"tool": "charge", "args": {"amount": amount}, "caller": {"claims": {"role": role}}}

test_a_clerk_may_charge if {
	callgate.allow with input as charge("clerk", 100)
}

test_a_guest_does_not_see_it if {
	callgate.hide with input as charge("guest", 100)
}

test_too_much_is_denied if {
	callgate.deny == {"At most $500."} with input as charge("clerk", 50001)
}

test_a_large_charge_asks if {
	count(callgate.ask) == 1 with input as charge("clerk", 10001)
}

test_the_cap_is_the_roles if {
	some limit in callgate.limits with input as charge("clerk", 100)
	limit.max == 20000
}
