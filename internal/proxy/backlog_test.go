package proxy

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func (b *backlog) held() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.whole + b.partial
}

// isServed checks that a grant gets a large result within a time.
func (w *web) isServed(a *agent, within time.Duration) {
	w.Helper()
	call := a.post(toolCall(1, "echo"))
	w.serverGets("…echo…")[0].answer(`{"text":"` + strings.Repeat("y", 100<<10) + `"}`)
	w.elapse(within)
	call.gets(result(1, `{"text":"yyy…"}`))
}

func TestAGrantsUnreadRepliesAreBounded(t *testing.T) {
	onBoth(t, func(w *web) {
		const limit = 4 << 20
		w.gateway.MaxSessions = 100
		bob := w.initialize("bob")
		w.initialize("alice")
		unread := w.gateway.Authenticate("alice").unread
		unread.limit = limit
		for range 8 {
			sendUnread(w.initialize("alice"), 2, withToken)
			w.isServed(bob, 0)
			if held := unread.held(); held > 2*limit+2<<20 {
				w.Fatalf("the grant holds %d MiB", held>>20)
			}
		}
	})
}

func TestAFullGatewayDropsWhatIsNotRead(t *testing.T) {
	onBoth(t, func(w *web) {
		w.gateway.unread.limit = 2 << 20
		unread := sendUnread(w.initialize("alice"), 2, withToken)
		w.elapse(writeTimeout / 2)
		if held := w.gateway.unread.held(); held < 2<<20 {
			w.Fatalf("although nobody waits, only %d bytes are still held", held)
		}
		w.isServed(w.initialize("bob"), stallTimeout)
		for _, r := range unread {
			r.hangUp()
		}
	})
}

func TestALargeResponseDoesNotWaitForItsBatch(t *testing.T) {
	onBoth(t, func(w *web) {
		batch := w.initialize("alice").post("[" + request(1, "ping", "{}") + "]")
		w.serverGets("…ping…")[0].answer(fmt.Sprintf(`{"text":"%*s"}`, smallMessage, ""))
		batch.gets(result(1, "…"))
		batch.hasEnded(true)
	})
}

// Many messages are read at once through nested backlogs, each larger than some of those.
func TestEveryMessageIsReadWithinTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, largest, readers = 1 << 20, 1 << 20, 40
		random, text := rand.New(rand.NewPCG(1, 2)), strings.Repeat("x", largest)
		top := newBacklog(nil, limit, 0)
		middle := []*backlog{newBacklog(top, limit/2, 0), newBacklog(top, limit/2, 0), newBacklog(top, limit/2, 0)}
		var all sync.WaitGroup
		for range readers {
			b, size := newBacklog(middle[random.IntN(len(middle))], limit/4, 0), 1+random.IntN(largest)
			all.Go(func() {
				in := &intake{ctx: t.Context(), from: strings.NewReader(text[:size]), backlog: b}
				if got, err := readBody(in, -1); len(got) != size {
					t.Errorf("read %d bytes of %d: %v", len(got), size, err)
				}
				if held := top.held(); held > 2*limit+largest+readers*bufferSize {
					t.Errorf("%d bytes are held", held)
				}
				b.add(size)
				in.reset()
				time.Sleep(time.Second)
				b.add(-size)
			})
		}
		all.Wait()
		if top.held() != 0 {
			t.Errorf("%d bytes are still counted", top.held())
		}
	})
}

func TestSessionsShareAnEqualList(t *testing.T) {
	onBoth(t, func(w *web) {
		var pages []*page
		for _, name := range []string{"alice", "bob"} {
			a := w.initialize(name)
			a.post(toolCall(1, "drop")).gets(refused(1, "denied"))
			pages = append(pages, w.gateway.Authenticate(name).find(a.session).r.tools.latest.Load().pages...)
		}
		if len(pages) != 2 || pages[0] != pages[1] {
			w.Errorf("the pages are %v", pages)
		}
	})
}
