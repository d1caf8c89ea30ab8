// Package fingerprint sums up the contents of a file or a directory, to tell when they change.
package fingerprint

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Sum is a fingerprint. [Of] never returns the zero Sum.
type Sum [sha256.Size]byte

// maxContent is the most that is read of one file. Beyond it, size and time stand in.
const maxContent = 16 << 20

// Of returns the fingerprint of what is at path, following symbolic links.
// Being missing or unreadable is a state like any other.
func Of(path string) Sum {
	hash := sha256.New()
	write(hash, path, nil)
	return Sum(hash.Sum(nil))
}

func write(w io.Writer, path string, parents []os.FileInfo) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		err = writeDir(w, path, info, parents)
	case info.Size() > maxContent:
		fmt.Fprint(w, info.Size(), info.ModTime().UnixNano())
	case info.Mode().IsRegular(): // opening a pipe would block
		err = writeFile(w, path)
	}
	fmt.Fprintf(w, "\x00%q %v\x00", path, err)
}

func writeDir(w io.Writer, path string, info os.FileInfo, parents []os.FileInfo) error {
	if slices.ContainsFunc(parents, func(parent os.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil // a link back up the tree
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		// Dots hide editors' swap files, .git, and the versions that Kubernetes links to.
		// A Rego bundle's manifest is part of the policy.
		if !strings.HasPrefix(entry.Name(), ".") || entry.Name() == ".manifest" {
			write(w, filepath.Join(path, entry.Name()), append(parents, info))
		}
	}
	return err
}

func writeFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, io.LimitReader(f, maxContent))
	return err
}
