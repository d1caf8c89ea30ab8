package recording

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"github.com/callgate/callgate/internal/vet/loglines"
)

// A Reader gives out the records of several recordings in the order of their times.
//
// A record is written when its call ends, so a file is only nearly in that order.
// A small buffer sorts most of it. For the few records that are further out of place,
// such as that of an hour-long call, a first pass over the file notes where they are.
type Reader struct {
	Definitions map[string]*Definition // by ID
	Unreadable  int                    // lines

	sources   []*source
	unread    Queue[*source] // by their bounds
	sorted    Queue[*entry]
	temporary []*os.File
}

// A position orders records by time, and then as they were written.
type position struct {
	time   int64 // Unix microseconds, as stores count
	source int
	offset int64
}

func (p position) before(q position) bool {
	return cmp.Or(cmp.Compare(p.time, q.time), cmp.Compare(p.source, q.source), cmp.Compare(p.offset, q.offset)) < 0
}

type entry struct {
	position
	size int
	line []byte // nil for a straggler, which is read when its turn comes
}

type source struct {
	name  string
	text  *io.SectionReader
	lines *loglines.Scanner // of the second pass
	seen  horizon
	bound position // except for stragglers, no record that is still unread comes before it
}

// A horizon is the latest time in the part of a file that lies at least a block behind.
// A record that is earlier still is a straggler.
type horizon struct {
	time             int64
	behind, latest   int64 // the latest time up to the start of this block, and up to here
	endOfBlockOffset int64
}

const blockSize = 256 << 10

func newHorizon() horizon {
	return horizon{time: math.MinInt64, behind: math.MinInt64, latest: math.MinInt64}
}

// pass moves the horizon over a record, and reports whether that is a straggler.
func (h *horizon) pass(p position) bool {
	if p.offset >= h.endOfBlockOffset {
		h.time, h.behind, h.endOfBlockOffset = h.behind, h.latest, p.offset+blockSize
	}
	h.latest = max(h.latest, p.time)
	return p.time < h.time
}

// Open makes a first pass over recordings, which may be gzipped. They are read twice and not held
// in memory, so one that is a pipe or is compressed is copied to a temporary file. Close the reader.
func Open(ctx context.Context, recordings ...io.Reader) (*Reader, error) {
	r := &Reader{
		Definitions: map[string]*Definition{},
		unread:      Queue[*source]{Before: func(a, b *source) bool { return a.bound.before(b.bound) }},
		sorted:      Queue[*entry]{Before: func(a, b *entry) bool { return a.before(b.position) }},
	}
	for _, recording := range recordings {
		if err := r.add(ctx, recording); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

// add makes the first pass over a recording.
func (r *Reader) add(ctx context.Context, recording io.Reader) (err error) {
	s := &source{name: fmt.Sprint("recording ", len(r.sources)+1), seen: newHorizon()}
	if named, ok := recording.(interface{ Name() string }); ok {
		s.name = named.Name()
	}
	s.bound = position{time: math.MaxInt64, source: len(r.sources)}
	if s.text, err = r.plainText(recording); err == nil {
		err = r.survey(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	r.sources = append(r.sources, s)
	r.unread.Add(s)
	return nil
}

// plainText returns a recording in a form that can be read twice. A pipe or a compressed
// file is copied to a temporary file. Lines that are appended from now on are left out.
func (r *Reader) plainText(recording io.Reader) (*io.SectionReader, error) {
	file, seekable := recording.(interface {
		io.ReaderAt
		io.Seeker
	})
	var start int64
	if seekable {
		var err error
		start, err = file.Seek(0, io.SeekCurrent)
		seekable = err == nil
	}
	text, encoded, err := loglines.Decode(recording)
	if err != nil {
		return nil, err
	}
	if seekable && !encoded {
		end, err := file.Seek(0, io.SeekEnd)
		return io.NewSectionReader(file, start, end-start), err
	}
	temporary, err := os.CreateTemp("", "callgate-replay-")
	if err != nil {
		return nil, err
	}
	r.temporary = append(r.temporary, temporary)
	_ = os.Remove(temporary.Name()) // Where an open file can be removed, a crash then leaves no user's data behind.
	size, err := io.Copy(temporary, text)
	return io.NewSectionReader(temporary, 0, size), err
}

// Close removes the temporary files.
func (r *Reader) Close() {
	for _, file := range r.temporary {
		file.Close()
		_ = os.Remove(file.Name())
	}
}

var errNotRecording = errors.New("it is not a recording: no line is a call as the proxy's --record or a replay.Recorder writes it (an audit log cannot be replayed)")

// survey finds a recording's definitions, its stragglers, and its earliest time.
func (r *Reader) survey(ctx context.Context, s *source) error {
	seen, usable, unusable := newHorizon(), 0, 0
	lines := loglines.NewScanner(io.NewSectionReader(s.text, 0, s.text.Size()))
	for lines.Scan() && ctx.Err() == nil {
		at, isRecord := s.locate(lines)
		switch {
		case isRecord:
			if seen.pass(at) {
				r.sorted.Add(&entry{position: at, size: len(lines.Line)})
			}
			s.bound.time = min(s.bound.time, at.time)
			usable++
		case versionOf(lines.Line) > Version:
			return fmt.Errorf("it has version %d of the format, and this release reads version %d", versionOf(lines.Line), Version)
		case !r.define(lines.Line):
			unusable++
		}
	}
	unusable += lines.TooLong
	r.Unreadable += unusable
	if err := cmp.Or(lines.Err(), ctx.Err()); err != nil || usable > 0 || unusable == 0 {
		return err
	}
	return errNotRecording
}

func (s *source) locate(lines *loglines.Scanner) (_ position, isRecord bool) {
	t := timeOf(lines.Line)
	return position{t.UnixMicro(), s.bound.source, lines.Offset}, !t.IsZero()
}

// define notes a line that is a definition, and reports whether it is one.
func (r *Reader) define(line []byte) bool {
	d := ParseDefinition(line)
	if d == nil || d.ID == "" {
		return false
	}
	r.Definitions[d.ID] = d
	return true
}

// All yields the records. It decodes each batch on another goroutine, while the one before is being used.
func (r *Reader) All(yield func(*Record, error) bool) {
	batch, err := r.nextBatch()
	for err == nil && len(batch) > 0 {
		var ahead sync.WaitGroup
		current := batch
		ahead.Go(func() { batch, err = r.nextBatch() })
		for _, record := range current {
			if !yield(record, nil) {
				ahead.Wait()
				return
			}
		}
		ahead.Wait()
	}
	if err != nil {
		yield(nil, err)
	}
}

func (r *Reader) nextBatch() (batch []*Record, _ error) {
	const overhead = 256 // bytes, roughly what a record has besides its parts
	for size := 0; size < blockSize; {
		record, err := r.next()
		if record == nil {
			return batch, err
		}
		batch, size = append(batch, record), size+overhead+len(record.Args)+len(record.Claims)+len(record.Result)
	}
	return batch, nil
}

// next returns the next record, or nil at the end.
func (r *Reader) next() (*Record, error) {
	for {
		for r.unread.Len() > 0 && (r.sorted.Len() == 0 || !r.sorted.First().before(r.unread.First().bound)) {
			if err := r.readLine(); err != nil {
				return nil, err
			}
		}
		if r.sorted.Len() == 0 {
			return nil, nil
		}
		e := r.sorted.Take()
		if e.line == nil {
			e.line = make([]byte, e.size)
			s := r.sources[e.source]
			if n, err := s.text.ReadAt(e.line, e.offset); n < e.size {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
		}
		if record := new(Record); record.decode(e.line) {
			return record, nil
		}
		r.Unreadable++
	}
}

// readLine goes on with the second pass, in the source that may hold the next record.
func (r *Reader) readLine() error {
	s := r.unread.Take()
	if s.lines == nil {
		s.lines = loglines.NewScanner(s.text)
	}
	if !s.lines.Scan() {
		err := s.lines.Err()
		s.lines = nil
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		return nil
	}
	if at, isRecord := s.locate(s.lines); isRecord {
		if straggler := s.seen.pass(at); !straggler {
			r.sorted.Add(&entry{position: at, line: bytes.Clone(s.lines.Line)})
		}
		s.bound.time, s.bound.offset = max(s.bound.time, s.seen.time), at.offset+1
	}
	r.unread.Add(s)
	return nil
}
