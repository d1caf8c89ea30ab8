package fakeserver

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// serveListed lists what a saved scan holds at the time, with $VARIABLES filled in. Every call and read
// succeeds, and answers with its name and $REPLY. A call to "announce" also says that the tools changed.
func serveListed(path string) {
	send := func(message map[string]any) {
		message["jsonrpc"] = "2.0"
		_ = json.NewEncoder(os.Stdout).Encode(message)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name, URI string }
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		src, err := os.ReadFile(path)
		var saved map[string]json.RawMessage
		if err != nil || json.Unmarshal([]byte(os.ExpandEnv(string(src))), &saved) != nil {
			fmt.Fprintln(os.Stderr, "cannot read", path)
			os.Exit(1)
		}
		text := strings.TrimSpace("ran " + request.Params.Name + request.Params.URI + " " + os.Getenv("REPLY"))
		var result any
		switch request.Method {
		case "initialize":
			capabilities := map[string]any{"tools": map[string]bool{"listChanged": true}}
			for _, key := range []string{"resources", "prompts"} {
				if saved[key] != nil {
					capabilities[key] = struct{}{}
				}
			}
			handshake := map[string]any{"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": map[string]string{"name": "listed", "version": "1"}}
			if saved["instructions"] != nil {
				handshake["instructions"] = saved["instructions"]
			}
			result = handshake
		case "tools/list", "resources/list", "prompts/list", "resources/templates/list":
			key := strings.Replace(strings.TrimSuffix(request.Method, "/list"), "s/t", "T", 1)
			if saved[key] != nil {
				result = map[string]any{key: saved[key]}
			}
		case "tools/call":
			if request.Params.Name == "announce" {
				send(map[string]any{"method": "notifications/tools/list_changed"})
			}
			result = map[string]any{"content": []any{map[string]string{"type": "text", "text": text}}}
		case "resources/read":
			result = map[string]any{"contents": []any{map[string]string{"uri": request.Params.URI, "text": text}}}
		}
		if result == nil {
			send(map[string]any{"id": request.ID, "error": map[string]any{"code": -32601, "message": "no such method"}})
			continue
		}
		send(map[string]any{"id": request.ID, "result": result})
	}
}
