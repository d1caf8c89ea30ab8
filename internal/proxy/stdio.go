package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// This file carries messages as lines of text, for a client or a server on stdio.

const (
	maxMessage = 64 << 20 // bytes in a message, in either direction
	bufferSize = 64 << 10

	// drainTimeout is how long calls may still take to be judged after the client's input has ended.
	drainTimeout = 10 * time.Second

	// stdioListLife is the shortest time for which a stdio server's list of tools is cached.
	stdioListLife = 100 * time.Millisecond
)

var errTooLong = &rejection{http.StatusRequestEntityTooLarge, fmt.Sprintf("a message may have at most %d MiB", maxMessage>>20)}

func newSessionID() string { return "proxy-" + rand.Text() }

func newStdioRelay(ctx context.Context, guard *callgate.Guard, c *Config, out io.Writer) (*relay, error) {
	r := newRelay(ctx, guard, c, newSessionID())
	r.workers = newWorkers(r.ctx)
	r.stdout = &stdout{lineWriter: lineWriter{out: bufio.NewWriterSize(out, bufferSize)}, r: r}
	return r, r.connect()
}

// serveLines runs the relay. It does not wait for the client's input to end.
func (r *relay) serveLines(in io.Reader) error {
	go r.readClient(bufio.NewReaderSize(in, bufferSize))
	return r.run()
}

func (r *relay) readClient(in *bufio.Reader) {
	from := &source{out: r.stdout}
	for {
		_ = r.unsent.waitForRoom(r.ctx, nil)
		switch line, err := readLine(in); {
		case errors.Is(err, errTooLong):
			r.stdout.finish(newFault(nil, mcp.INVALID_REQUEST, err))
			skipLine(in)
		case err != nil:
			r.client.hangUp(errClientGone)
			defer time.AfterFunc(drainTimeout, r.conn.close).Stop()
			for _, x := range r.openExchanges() {
				if x.isCall {
					<-x.judged
				}
			}
			r.conn.close()
			return
		default:
			r.fromClient(line, from)
		}
	}
}

// stdout is the one stream of a client on stdio.
type stdout struct {
	lineWriter
	r *relay
}

func (s *stdout) send(v value) error {
	if s.writeLine(v) != nil {
		s.r.conn.close() // The client has stopped reading, so let the server exit.
		return errClientGone
	}
	return nil
}

func (s *stdout) finish(response value) {
	if response != nil {
		_ = s.send(response)
	}
}

// Pipes is a stdio server in this process. It is called for each connection.
type Pipes func() (fromServer io.ReadCloser, toServer io.WriteCloser)

func (open Pipes) connect(r *relay) (connection, error) {
	fromServer, toServer := open()
	return newPipes(r, fromServer, toServer), nil
}

// pipes is a connection to a server on stdio.
type pipes struct {
	lineWriter
	r           *relay
	in          io.ReadCloser
	closeInput  func()
	inputClosed latch
}

func newPipes(r *relay, fromServer io.ReadCloser, toServer io.WriteCloser) *pipes {
	p := &pipes{lineWriter: lineWriter{out: bufio.NewWriterSize(toServer, bufferSize)}, r: r, in: fromServer, inputClosed: make(latch)}
	p.closeInput = sync.OnceFunc(func() {
		p.inputClosed.open()
		toServer.Close()
	})
	return p
}

func (p *pipes) send(raw value, _ *exchange) error {
	if p.writeLine(strictlyOneLine(raw)) != nil {
		return errServerGone
	}
	return nil
}

func (p *pipes) receive() error {
	defer p.in.Close() // or a server that is still writing would wait for ever
	counted := &intake{ctx: p.r.ctx, from: p.in, backlog: p.r.unread}
	defer counted.reset()
	for in := bufio.NewReaderSize(counted, bufferSize); ; counted.reset() {
		if p.r.stdout != nil { // No gateway bounds the requests, so even small responses must wait.
			_ = p.r.unread.waitForRoom(p.r.ctx, nil)
		}
		switch line, err := readLine(in); {
		case errors.Is(err, errTooLong):
			// There is no telling which request it answers, and that one would wait for ever.
			return fmt.Errorf("reading from the server: %w", err)
		case err != nil:
			return nil
		default:
			p.r.readMessages(line, func(m *message) { p.r.fromServer(m, nil) })
		}
	}
}

func (p *pipes) close() { p.closeInput() }

func (*pipes) supervise(<-chan os.Signal) (int, bool) { return 0, false }
func (*pipes) listLife() (time.Duration, bool)        { return stdioListLife, true }

type lineWriter struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func (w *lineWriter) writeLine(v value) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.out.Write(v) // Flush reports the first error
	_ = w.out.WriteByte('\n')
	return w.out.Flush()
}

// readLine returns the next line that is not blank, without a byte-order mark
// or the space around it. After errTooLong the rest of that line is still unread.
func readLine(r *bufio.Reader) ([]byte, error) {
	var line pieces
	for {
		part, err := r.ReadSlice('\n')
		if err == nil {
			part = part[:len(part)-1]
		}
		if line.size+len(part) > maxMessage {
			if err == nil {
				_ = r.UnreadByte() // the newline, for skipLine
			}
			return nil, errTooLong
		}
		line.add(part)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if text := trimMessage(line.take()); len(text) > 0 {
			return text, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// pieces gathers a message. With append, a large one would leave five times its size as garbage.
type pieces struct {
	parts [][]byte
	size  int
}

func (p *pieces) add(part []byte) {
	p.parts, p.size = append(p.parts, bytes.Clone(part)), p.size+len(part)
}

// take returns all that was added, and starts anew.
func (p *pieces) take() []byte {
	parts := p.parts
	*p = pieces{}
	if len(parts) == 1 {
		return parts[0]
	}
	return bytes.Join(parts, nil)
}

// trimMessage removes a byte-order mark, and the space around a message.
func trimMessage(text []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(text, []byte("\ufeff")), " \t\r\n")
}

func skipLine(r *bufio.Reader) {
	for {
		if _, err := r.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// oneLine returns the same JSON value without line ends, which can stand only between its tokens.
func oneLine(v value) value { return replaceAll(replaceAll(v, "\n", " "), "\r", " ") }

// strictlyOneLine is like oneLine, but also escapes Unicode's line separators, at which some servers end a line.
func strictlyOneLine(v value) value {
	return replaceAll(replaceAll(replaceAll(oneLine(v), "\u0085", `\u0085`), "\u2028", `\u2028`), "\u2029", `\u2029`)
}

func replaceAll(v value, from, to string) value {
	if !bytes.Contains(v, []byte(from)) {
		return v
	}
	return bytes.ReplaceAll(v, []byte(from), []byte(to))
}
