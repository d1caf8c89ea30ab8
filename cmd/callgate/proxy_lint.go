package main

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/toollist"
)

const maxLoggedFindings = 20 // for each policy

// A liveLinter logs what lint finds in the JSON policies, given the first tools that the server lists.
type liveLinter struct {
	paths, unlisted []string
	once            sync.Once
}

func (l *liveLinter) check(tools []byte) {
	l.once.Do(func() {
		page, err := toollist.Parse("the server's tools", tools)
		if err != nil {
			slog.Warn("callgate: cannot lint the policy", "error", err)
			return
		}
		for _, name := range l.unlisted {
			page.Tools = append(page.Tools, toollist.Tool{Name: name})
		}
		for _, path := range l.paths {
			if policy, err := lint.Read(path); err == nil { // Lint does not read Rego.
				l.log(policy.Check(page.Listing))
			}
		}
	})
}

func (l *liveLinter) log(findings []lint.Finding) {
	for i, finding := range findings {
		switch {
		case i == maxLoggedFindings:
			slog.Warn(fmt.Sprintf("callgate: 'callgate lint' shows %d more findings in %s", len(findings)-i, finding.File))
			return
		case finding.Check != lint.Unguarded || len(l.paths) == 1: // another policy may guard the tool
			slog.Warn("callgate: lint: " + finding.String())
		}
	}
}

// wait lets a check that has begun finish.
func (l *liveLinter) wait() { l.once.Do(func() {}) }
