package main

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// fileContent is a file as the client gets it: its text, or its bytes if it is binary.
type fileContent struct {
	text   string
	binary []byte
}

// readFile gives a file as text unless it has a NUL, since redaction works on text.
func (s *service) readFile(ctx context.Context, args readArgs) (fileContent, error) {
	data, err := s.files.read(args)
	if err != nil {
		return fileContent{}, err
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil || !strings.Contains(text, "\x00") {
		return fileContent{text: text}, err
	}

	// Hex would carry a secret past the policy, so ask the guard about the text
	// in the file first. A NUL may end a string, or be half of a UTF-16 character.
	texts, _ := json.Marshal(map[string]any{"data": []string{strings.ReplaceAll(text, "\x00", "\n"), strings.ReplaceAll(text, "\x00", "")}})
	if shown, err := s.guard.Redact(ctx, "", string(texts)); err != nil || shown != string(texts) {
		return fileContent{}, fmt.Errorf("cannot read %q: it is binary, and the policy hides a part of it", args.Path)
	}
	return fileContent{binary: data}, nil
}

func (c fileContent) toolResult() *mcp.CallToolResult {
	text, note := c.text, ""
	if c.binary != nil {
		text, note = hex.EncodeToString(c.binary), fmt.Sprintf("[a binary file of %d bytes, shown as hex]", len(c.binary))
	} else if strings.Contains(text, "\ufffd") {
		note = "[\ufffd stands for bytes that are not UTF-8; to keep them, edit the file with code]"
	}
	result := mcp.NewToolResultText(text)
	if note != "" {
		result.Content = append(result.Content, mcp.NewTextContent(note))
	}
	return result
}

func (c fileContent) resource(uri string) mcp.ResourceContents {
	if c.binary != nil {
		return mcp.BlobResourceContents{URI: uri, MIMEType: "application/octet-stream", Blob: base64.StdEncoding.EncodeToString(c.binary)}
	}
	return mcp.TextResourceContents{URI: uri, MIMEType: "text/plain", Text: c.text}
}

// decodeContent reads write_file's content. Hex and base64 may be wrapped or spaced.
func decodeContent(content, encoding string) ([]byte, error) {
	switch encoding {
	case "hex":
		return hex.DecodeString(strings.Join(strings.Fields(content), ""))
	case "base64":
		return base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(content), ""), "="))
	default:
		return []byte(content), nil
	}
}
