package lib.money

dollars(cents) := sprintf("$%v", [cents / 100])
