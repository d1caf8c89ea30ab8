package jsonval

import "strings"

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// Pointer returns the JSON Pointer (RFC 6901) of a key below parent.
func Pointer(parent, key string) string { return parent + "/" + escaper.Replace(key) }

// SplitPointer returns the keys of a JSON Pointer.
func SplitPointer(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = unescaper.Replace(key)
	}
	return keys
}
