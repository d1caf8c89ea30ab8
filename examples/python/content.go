package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
)

// fileContent is the bytes of a file, which may or may not be text.
type fileContent []byte

// text returns the file as UTF-8 without a byte-order mark, unless it is binary.
func (c fileContent) text() (text string, ok bool) {
	switch {
	case bytes.HasPrefix(c, []byte("\xff\xfe")):
		text, ok = decodeUTF16(c[2:], binary.LittleEndian)
	case bytes.HasPrefix(c, []byte("\xfe\xff")):
		text, ok = decodeUTF16(c[2:], binary.BigEndian)
	default:
		text, ok = strings.TrimPrefix(string(c), "\ufeff"), utf8.Valid(c)
	}
	return text, ok && !strings.Contains(text, "\x00")
}

func decodeUTF16(data []byte, order binary.ByteOrder) (text string, ok bool) {
	if len(data) == 0 || len(data)%2 != 0 {
		return "", false
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	runes := utf16.Decode(units)
	return string(runes), !slices.Contains(runes, utf8.RuneError)
}

func (c fileContent) toolResult() *mcp.CallToolResult {
	if text, ok := c.text(); ok {
		return mcp.NewToolResultText(text)
	}
	result := mcp.NewToolResultText(hex.EncodeToString(c))
	result.Content = append(result.Content, mcp.NewTextContent(fmt.Sprintf("[a binary file of %d bytes, shown as hex]", len(c))))
	return result
}

func (c fileContent) resource(uri string) mcp.ResourceContents {
	if text, ok := c.text(); ok {
		return mcp.TextResourceContents{URI: uri, MIMEType: "text/plain", Text: text}
	}
	return mcp.BlobResourceContents{URI: uri, MIMEType: "application/octet-stream", Blob: base64.StdEncoding.EncodeToString(c)}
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
