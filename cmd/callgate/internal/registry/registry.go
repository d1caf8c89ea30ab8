// Package registry keeps a history of what each server lists, in a folder that is fit to commit.
//
// Each server has a folder of numbered snapshots. A snapshot is a saved scan with
// a name, a time and the changes since the one before, and is never rewritten.
package registry

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/scanreport"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Registry is the path of its folder.
type Registry string

// A Snapshot is what a server listed at one time.
type Snapshot struct {
	Header
	toollist.Listing
	Path   string
	Number int // from 1
}

// A Header is what a snapshot's file holds beside the scan.
type Header struct {
	Name    string            `json:"name"`
	Time    time.Time         `json:"time"`
	Changes []tooldiff.Change `json:"changes"`
}

// Summary says in one line what the snapshot recorded.
func (s Snapshot) Summary() string {
	if len(s.Changes) == 0 {
		return "recorded with " + termtext.Count(len(s.Tools), "tool")
	}
	return tooldiff.Summary(s.Changes)
}

// Add takes a snapshot of one server if its listing changed. It returns the latest snapshot, and whether that is new.
func (r Registry) Add(name string, l toollist.Listing, now time.Time) (_ Snapshot, added bool, _ error) {
	l.SetServer("") // so that a snapshot compares with a scan of the one server
	dir := filepath.Join(string(r), FileName(name))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Snapshot{}, false, err
	}
	for {
		next := Snapshot{Header: Header{name, now.UTC().Truncate(time.Second), []tooldiff.Change{}}, Listing: l, Number: 1}
		earlier, err := history(dir, 1)
		if err != nil {
			return Snapshot{}, false, err
		}
		if len(earlier) > 0 {
			latest := earlier[0]
			if l.Offers == nil && len(l.Items) == 0 { // a bare tool list says nothing of the rest
				next.Items, next.Offers = latest.Items, latest.Offers
			}
			next.Changes, next.Number = tooldiff.Compare(latest.Listing, next.Listing), latest.Number+1
			learnsItems := latest.Offers == nil && next.Offers != nil && len(next.Items) > 0
			if len(next.Changes) == 0 && !learnsItems {
				return latest, false, nil
			}
		}
		next.Path = filepath.Join(dir, fmt.Sprintf("%04d.json", next.Number))
		// If another process took the number, compare with its snapshot.
		if err := next.write(); !errors.Is(err, fs.ErrExist) {
			return next, err == nil, err
		}
	}
}

// write makes the file appear whole or not at all, and never replaces one.
func (s Snapshot) write() error {
	text, err := termtext.JSON(struct {
		Header
		scanreport.Data
	}{s.Header, scanreport.New(s.Listing).Data()})
	if err != nil {
		return err
	}
	if _, err := syntax.Parse(s.Path, text); err != nil {
		return fmt.Errorf("the snapshot could not be read back, so it was not written: %w", err)
	}
	draft, err := os.CreateTemp(filepath.Dir(s.Path), ".draft-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Chmod(0o644), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	err = os.Link(draft.Name(), s.Path)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return os.Rename(draft.Name(), s.Path) // the file system has no hard links
	}
	return err
}

var (
	notPortable = regexp.MustCompile(`[^a-z0-9_-]+`)
	reserved    = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`) // on Windows
)

// FileName returns a name for a server's file or folder that is valid on every system, and differs for names that differ only in case.
func FileName(name string) string {
	const most = 48
	plain := strings.Trim(notPortable.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if plain == name && len(name) <= most && !reserved.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s--%x", cmp.Or(plain[:min(len(plain), most)], "server"), sum[:4])
}

// History returns up to n snapshots of a server, the latest first. An unknown server has none.
func (r Registry) History(name string, n int) ([]Snapshot, error) {
	return history(filepath.Join(string(r), FileName(name)), n)
}

// Latest returns the latest snapshot of each server, by name. One that cannot be read does not hide the others.
func (r Registry) Latest() (latest []Snapshot, _ error) {
	entries, err := os.ReadDir(string(r))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	errs := []error{err}
	for _, entry := range entries {
		if entry.IsDir() {
			found, err := history(filepath.Join(string(r), entry.Name()), 1)
			latest, errs = append(latest, found...), append(errs, err)
		}
	}
	slices.SortFunc(latest, func(a, b Snapshot) int { return cmp.Compare(a.Name, b.Name) })
	return latest, errors.Join(errs...)
}

var snapshotFile = regexp.MustCompile(`^(\d{4,})\.json$`)

func history(dir string, n int) ([]Snapshot, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var snapshots []Snapshot
	for _, entry := range entries {
		if m := snapshotFile.FindStringSubmatch(entry.Name()); m != nil {
			number, err := strconv.ParseInt(m[1], 10, 30)
			if err != nil {
				return nil, fmt.Errorf("%s: the number is too large", filepath.Join(dir, entry.Name()))
			}
			snapshots = append(snapshots, Snapshot{Path: filepath.Join(dir, entry.Name()), Number: int(number)})
		}
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return b.Number - a.Number })
	snapshots = snapshots[:min(len(snapshots), n)]
	for i := range snapshots {
		if err := snapshots[i].read(); err != nil {
			return nil, err
		}
	}
	return snapshots, nil
}

func (s *Snapshot) read() error {
	src, err := syntax.Read(s.Path)
	if err != nil {
		return err
	}
	page, err := toollist.Parse(s.Path, src)
	if err != nil {
		return err
	}
	s.Listing = mask.Masker{}.Listing(page.Listing) // or the next snapshot's changes would repeat a secret
	root, err := syntax.Parse(s.Path, src)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(root.JSON(), &s.Header); err != nil {
		return fmt.Errorf("%s: not a snapshot: %w", s.Path, err)
	}
	if folder := filepath.Base(filepath.Dir(s.Path)); s.Name == "" || FileName(s.Name) != folder {
		return fmt.Errorf(`%s: not a snapshot of this folder's server: its "name" is %s`, s.Path, syntax.Quote(s.Name))
	}
	return nil
}
