package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// maxEntries is the most that one listing of a directory shows.
const maxEntries = 1000

// A workspace is the directory that the file tools stay inside. Every access
// goes through root, which follows no ".." or symbolic link out of it.
type workspace struct {
	root  *os.Root
	dir   string // absolute, without symbolic links, as Python code sees it
	alias string // absolute, as the user wrote it
}

func openWorkspace(path string) (*workspace, error) {
	alias, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.EvalSymlinks(alias)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", alias, cause(err))
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &workspace{root: root, dir: dir, alias: alias}, nil
}

// name turns a client's path into a name for root. It resolves ".." in the
// text, as a policy's "under" does, so that the two mean the same file.
func (w *workspace) name(path string) (string, error) {
	if name := filepath.Clean(path); filepath.IsLocal(name) {
		return name, nil
	}
	for _, dir := range []string{w.dir, w.alias} {
		if name, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(name) {
			return name, nil
		}
	}
	return "", fmt.Errorf("it is outside the working directory, %s", w.dir)
}

// holds reports whether a file, or the one that it links to, lies in the workspace.
func (w *workspace) holds(path string) bool {
	path, _ = filepath.Abs(path)
	folder, _ := filepath.EvalSymlinks(filepath.Dir(path))
	target, _ := filepath.EvalSymlinks(path)
	return slices.ContainsFunc([]string{path, folder, target}, func(place string) bool {
		_, err := w.name(place)
		return place != "" && err == nil
	})
}

// file is like name, for a regular file that exists. To open anything else,
// such as a named pipe, could block for ever.
func (w *workspace) file(path string) (string, error) {
	name, err := w.name(path)
	if err != nil {
		return "", err
	}
	switch info, err := w.root.Stat(name); {
	case err != nil:
		return name, cause(err)
	case info.IsDir():
		return name, errors.New("it is a directory")
	case !info.Mode().IsRegular():
		return name, errors.New("it is not a regular file")
	}
	return name, nil
}

// locate returns the absolute path of a file, for another program to open.
// Being absolute, it cannot be taken for an option.
func (w *workspace) locate(path string) (string, error) {
	name, err := w.file(path)
	if err != nil {
		return "", fmt.Errorf("cannot use %q: %w", path, err)
	}
	return filepath.Join(w.dir, name), nil
}

type readArgs struct {
	Path      string `json:"file_path"`
	MaxSizeKB int64  `json:"max_size_kb"`
}

func (w *workspace) read(args readArgs) (_ []byte, err error) {
	defer explain(&err, "read", args.Path)
	name, err := w.file(args.Path)
	if err != nil {
		return nil, err
	}
	f, err := w.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	limit := args.MaxSizeKB << 10
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than max_size_kb, %d KiB", args.MaxSizeKB)
	}
	return data, err
}

type writeArgs struct {
	Path      string `json:"file_path"`
	Content   string `json:"content"`
	Overwrite bool   `json:"overwrite"`
	Encoding  string `json:"encoding"`
}

func (w *workspace) write(_ context.Context, args writeArgs) (_ string, err error) {
	defer explain(&err, "write", args.Path)
	data, err := decodeContent(args.Content, args.Encoding)
	if err != nil {
		return "", fmt.Errorf("the content is not %s: %w", args.Encoding, err)
	}
	name, err := w.file(args.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = w.root.MkdirAll(filepath.Dir(name), 0o777)
	}
	if err != nil {
		return "", err
	}

	// The policy asks when overwrite is set, so without it no file may change,
	// not even one that appeared a moment ago.
	ifExists := os.O_EXCL
	if args.Overwrite {
		ifExists = os.O_TRUNC
	}
	f, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|ifExists, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return "", errors.New("it exists; to replace it, call write_file with overwrite set to true")
	}
	if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %d bytes to %q.", len(data), filepath.ToSlash(name)), nil
}

type listArgs struct {
	Path string `json:"directory_path"`
}

type directoryList struct {
	Entries []directoryEntry `json:"entries"`
	Omitted int              `json:"omitted,omitempty" jsonschema:"how many more entries there are"`
}

type directoryEntry struct {
	Name string `json:"name"`
	Type string `json:"type" jsonschema:"file, directory, symlink or other"`
	Size *int64 `json:"size,omitempty" jsonschema:"in bytes, for a file"`
}

func (w *workspace) list(_ context.Context, args listArgs) (list directoryList, err error) {
	defer explain(&err, "list", args.Path)
	name, err := w.name(args.Path)
	if err != nil {
		return list, err
	}
	if info, err := w.root.Stat(name); err == nil && !info.IsDir() {
		return list, errors.New("it is not a directory")
	}
	entries, err := fs.ReadDir(w.root.FS(), filepath.ToSlash(name))
	if err != nil {
		return list, err
	}
	list.Entries = make([]directoryEntry, min(len(entries), maxEntries))
	list.Omitted = len(entries) - len(list.Entries)
	for i := range list.Entries {
		list.Entries[i] = describeEntry(entries[i])
	}
	return list, nil
}

func describeEntry(entry fs.DirEntry) directoryEntry {
	described := directoryEntry{Name: entry.Name(), Type: "other"}
	switch entry.Type() {
	case fs.ModeDir:
		described.Type = "directory"
	case fs.ModeSymlink:
		described.Type = "symlink"
	case 0:
		described.Type = "file"
		if info, err := entry.Info(); err == nil {
			described.Size = new(info.Size())
		}
	}
	return described
}

// explain says in *err, if it is set, what could not be done to which path.
func explain(err *error, verb, path string) {
	if *err != nil {
		*err = fmt.Errorf("cannot %s %q: %w", verb, path, cause(*err))
	}
}

// cause drops the name of the system call from an error, which helps no client.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
