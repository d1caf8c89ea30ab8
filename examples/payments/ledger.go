package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

// A ledger stands where your payment provider goes. It knows nothing of policies.
//
// A handler that fails gets its amount back on the daily cap, so it must fail
// only when no money has moved.
type ledger struct {
	mu      sync.Mutex
	charges []charge
}

type charge struct {
	ID        string `json:"id"`
	Customer  string `json:"customer"`
	Currency  string `json:"currency"`
	Amount    int64  `json:"amount"`
	Refunded  int64  `json:"refunded"`
	CreatedBy string `json:"created_by"`
}

// arguments are those of all three tools.
type arguments struct {
	Customer string `json:"customer"`
	Currency string `json:"currency"`
	Charge   string `json:"charge"`
	Amount   int64  `json:"amount"`
}

func (l *ledger) tools() []server.ServerTool {
	customer := mcp.WithString("customer", mcp.Required(), mcp.Description("The customer's id."))
	amount := mcp.WithInteger("amount", mcp.Required(), mcp.Min(1), mcp.Description("In cents."))
	return []server.ServerTool{{
		Tool:    mcp.NewTool("list_charges", mcp.WithDescription("List a customer's charges."), customer, mcp.WithReadOnlyHintAnnotation(true)),
		Handler: mcp.NewStructuredToolHandler(l.list),
	}, {
		Tool: mcp.NewTool("create_charge", mcp.WithDescription("Charge a customer."), customer, amount,
			mcp.WithString("currency", mcp.DefaultString("usd"), mcp.Description("An ISO 4217 code in lower case."))),
		Handler: mcp.NewStructuredToolHandler(l.create),
	}, {
		Tool: mcp.NewTool("refund_charge", mcp.WithDescription("Refund all or part of a charge."), amount,
			mcp.WithString("charge", mcp.Required(), mcp.Description("The charge's id."))),
		Handler: mcp.NewStructuredToolHandler(l.refund),
	}}
}

func (l *ledger) list(_ context.Context, _ mcp.CallToolRequest, args arguments) (map[string][]charge, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := []charge{}
	for _, c := range l.charges {
		if c.Customer == args.Customer {
			found = append(found, c)
		}
	}
	return map[string][]charge{"charges": found}, nil
}

func (l *ledger) create(ctx context.Context, _ mcp.CallToolRequest, args arguments) (charge, error) {
	if args.Customer == "" || args.Amount < 1 {
		return charge{}, errors.New("a charge needs a customer and at least one cent")
	}
	caller, _ := callgate.CallerFrom(ctx)
	c := charge{ID: "ch_" + rand.Text(), Customer: args.Customer, Currency: cmp.Or(args.Currency, "usd"), Amount: args.Amount, CreatedBy: caller.Grant}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charges = append(l.charges, c)
	return c, nil
}

func (l *ledger) refund(_ context.Context, _ mcp.CallToolRequest, args arguments) (charge, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.charges, func(c charge) bool { return c.ID == args.Charge })
	if i < 0 {
		return charge{}, errors.New("there is no such charge")
	}
	c := &l.charges[i]
	if left := c.Amount - c.Refunded; args.Amount < 1 || args.Amount > left {
		return charge{}, fmt.Errorf("a refund is at least one cent, and %d are left of the charge", left)
	}
	c.Refunded += args.Amount
	return *c, nil
}
