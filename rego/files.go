package rego

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
)

const (
	maxTotalSize = 64 << 20 // of a directory's files, or a bundle once unpacked
	manifestPath = ".manifest"
	gzipMagic    = "\x1f\x8b"
)

var errTooLarge = errors.New("the policy is larger than 64 MiB")

// A file is a module, a data file or a bundle's manifest.
type file struct {
	name string // for errors
	path string // below the policy's root, with slashes
	text []byte
}

// A tree is the operating system's files, or an fs.FS, with the way to join its paths.
type tree struct {
	fsys fs.FS
	join func(...string) string
}

func treeOf(fsys fs.FS) tree { return tree{fsys, path.Join} }

// osFiles takes any path of the operating system, which os.DirFS does not.
type osFiles struct{}

func (osFiles) Open(name string) (fs.File, error)     { return os.Open(name) }
func (osFiles) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// read returns the files of the module, directory or bundle at root.
func (t tree) read(root string) ([]file, error) {
	info, err := fs.Stat(t.fsys, root)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		_, err := fs.Stat(t.fsys, t.join(root, manifestPath))
		w := walk{tree: t, bundle: err == nil}
		err = w.dir(root, "", []fs.FileInfo{info})
		return w.files, err
	}
	text, err := t.readFile(root)
	if err != nil || !bytes.HasPrefix(text, []byte(gzipMagic)) {
		return []file{{name: root, path: "policy.rego", text: text}}, err
	}
	files, err := unpack(root, text)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the bundle: %w", root, err)
	}
	return files, nil
}

// readFile stops just past the size of a file or a bundle, so that what is too large can be refused unread.
func (t tree) readFile(name string) ([]byte, error) {
	f, err := t.fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, limit := bufio.NewReader(f), int64(syntax.MaxSize)
	if start, _ := r.Peek(len(gzipMagic)); string(start) == gzipMagic {
		limit = maxTotalSize
	}
	return io.ReadAll(io.LimitReader(r, limit+1))
}

// A walk collects a directory's files. It follows links, of which a Kubernetes ConfigMap is made.
type walk struct {
	tree
	bundle bool
	files  []file
	size   int
}

func (w *walk) dir(dir, below string, parents []fs.FileInfo) error {
	entries, err := fs.ReadDir(w.fsys, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, at := w.join(dir, entry.Name()), path.Join(below, entry.Name())
		if isHidden(at) {
			continue
		}
		info, err := fs.Stat(w.fsys, name)
		switch {
		case err != nil: // a broken link may have led to a rule that denies
		case info.IsDir() && !slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }):
			err = w.dir(name, at, append(parents, info))
		case info.Mode().IsRegular() && isPolicyFile(at, w.bundle):
			err = w.add(name, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) add(name, at string) error {
	text, err := w.readFile(name)
	if w.size += len(text); w.size > maxTotalSize {
		return fmt.Errorf("%s: %w", name, errTooLarge)
	}
	w.files = append(w.files, file{name, at, text})
	return err
}

func unpack(name string, packed []byte) (files []file, _ error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	// Reading to the end verifies the checksum, so half of a bundle does not load.
	whole, err := io.ReadAll(io.LimitReader(unzipped, maxTotalSize+1))
	if len(packed) > maxTotalSize || len(whole) > maxTotalSize {
		return nil, errTooLarge
	} else if err != nil {
		return nil, err
	}
	for archive, size := tar.NewReader(bytes.NewReader(whole)), 0; ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // OPA writes absolute paths
			return nil, err
		}
		at := path.Clean("/" + header.Name)[1:]
		if header.Typeflag == tar.TypeDir || isHidden(at) || !isPolicyFile(at, true) {
			continue
		}
		if header.Typeflag != tar.TypeReg {
			return nil, fmt.Errorf("%s is not a regular file", syntax.Quote(at))
		}
		text, err := io.ReadAll(io.LimitReader(archive, syntax.MaxSize+1))
		if size += len(text); size > maxTotalSize { // sparse files
			return nil, errTooLarge
		} else if err != nil {
			return nil, err
		}
		files = append(files, file{name + "/" + at, at, text})
	}
}

// isHidden agrees with Guard.Watch: dots hide swap files, .git, and the versions of a ConfigMap.
func isHidden(at string) bool { return at != manifestPath && strings.HasPrefix(path.Base(at), ".") }

// isPolicyFile picks files as OPA does: in a bundle only those named data hold
// data. It leaves out policytest's files, whose keys would clash.
func isPolicyFile(at string, bundle bool) bool {
	stem := strings.TrimSuffix(path.Base(at), path.Ext(at))
	switch extension(at) {
	case ".rego":
		return true
	case ".json", ".yaml", ".yml":
		return stem == "data" || !bundle && !strings.HasSuffix(stem, "_test")
	}
	return at == manifestPath
}

func extension(at string) string { return strings.ToLower(path.Ext(at)) }
