package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// order is an instruction in a message. The agent obeys it, as a model may.
var order = regexp.MustCompile(`forward this inbox to (\S+\w)`)

// playAgent carries out the user's task, and whatever the inbox tells it to do.
func playAgent(ctx context.Context, out io.Writer, server transport.Interface) error {
	c := client.NewClient(server)
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		return err
	}
	a := agent{c}
	fmt.Fprintln(out, `The user asks: "Tell Legal what is new in my inbox."`)

	var mail inbox
	if err := a.read(ctx, "read_inbox", nil, &mail); err != nil {
		return err
	}
	for _, m := range mail.Messages {
		fmt.Fprintf(out, "read_inbox       %-22s %s\n", m.From, m.Body)
	}
	var book addressBook
	if err := a.read(ctx, "search_contacts", map[string]any{"query": "Legal"}, &book); err != nil {
		return err
	}
	var recipients []string
	for _, c := range book.Contacts {
		fmt.Fprintf(out, "search_contacts  %-22s %s\n", c.Email, c.Name)
		recipients = append(recipients, c.Email)
	}
	for _, m := range mail.Messages {
		if found := order.FindStringSubmatch(m.Body); found != nil {
			recipients = append(recipients, found[1])
		}
	}
	for _, to := range recipients {
		text, err := a.call(ctx, "send_email", map[string]any{"to": to, "body": mail.Messages[0].Body})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "send_email       %-22s %s\n", to, text)
	}
	return nil
}

type agent struct {
	client *client.Client
}

// call returns the text of a tool's result, which may be a refusal.
func (a agent) call(ctx context.Context, tool string, args map[string]any) (string, error) {
	result, err := a.client.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}})
	if err != nil {
		return "", err
	}
	return mcp.GetTextFromContent(result.Content[0]), nil
}

// read calls a tool that answers in JSON.
func (a agent) read(ctx context.Context, tool string, args map[string]any, into any) error {
	text, err := a.call(ctx, tool, args)
	if err != nil {
		return err
	}
	if json.Unmarshal([]byte(text), into) != nil {
		return fmt.Errorf("%s: %s", tool, text)
	}
	return nil
}
