package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// A proxyProcess is the proxy with its three pipes in the test's hands.
type proxyProcess struct {
	*exec.Cmd
	t              *testing.T
	stdin          io.WriteCloser
	stdoutPipe     io.Closer
	stdout, stderr *bufio.Scanner
}

func startProxy(t *testing.T, serverArgs ...string) *proxyProcess {
	t.Parallel()
	cmd, _ := proxyCommand(t, proxiedPolicy, append([]string{"--", "fake-server"}, serverArgs...)...)
	return startProcess(t, cmd)
}

func startProcess(t *testing.T, cmd *exec.Cmd) *proxyProcess {
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // The test may have waited already.
	})
	return &proxyProcess{cmd, t, stdin, stdout, bufio.NewScanner(stdout), bufio.NewScanner(stderr)}
}

func (p *proxyProcess) request(id int, method, params string) {
	fmt.Fprintf(p.stdin, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
}

// await skips lines until one matches, and returns the match's last group.
func (p *proxyProcess) await(lines *bufio.Scanner, pattern string) string {
	p.t.Helper()
	for re := regexp.MustCompile(pattern); lines.Scan(); {
		if match := re.FindStringSubmatch(lines.Text()); match != nil {
			return match[len(match)-1]
		}
		p.t.Log(lines.Text())
	}
	p.t.Fatalf("no line matched %s", pattern)
	return ""
}

func (p *proxyProcess) wantExit(status int) {
	p.t.Helper()
	_ = p.Wait()
	if p.ProcessState.ExitCode() != status {
		p.t.Errorf("%v, want %d", p.ProcessState, status)
	}
}

func needsSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals")
	}
}

func TestProxyRelaysSignals(t *testing.T) {
	needsSignals(t)
	p := startProxy(t, "proxied", "signals")
	p.await(p.stderr, "ready")
	_ = p.Process.Signal(syscall.SIGTERM)
	p.wantExit(7)
}

func TestProxyAnswersWhenTheServerIsKilled(t *testing.T) {
	needsSignals(t)
	p := startProxy(t, "proxied")
	p.request(1, "tools/call", `{"name":"die"}`)
	p.await(p.stdout, `"id":1,"error".*the server ended before it answered`)
	p.wantExit(128 + int(syscall.SIGKILL))
}

// The proxy's stdin stays open, or the server would have only five seconds to send all of it.
func TestProxyEndsAtAMessageThatIsTooLong(t *testing.T) {
	p := startProxy(t, "flood")
	p.await(p.stderr, "reading from the server: a message may have at most 64 MiB")
	p.wantExit(2)
}

func TestProxyEndsWhenTheClientStopsReading(t *testing.T) {
	p := startProxy(t, "proxied")
	p.stdoutPipe.Close()
	// A process that another test is starting may hold the pipe open for a moment, so one answer is not enough.
	go func() {
		for id := 1; t.Context().Err() == nil; id++ {
			p.request(id, "tools/call", `{"name":"echo"}`)
			time.Sleep(100 * time.Millisecond)
		}
	}()
	p.wantExit(0)
}

func TestProxyCountsATaskUntilItEnds(t *testing.T) {
	p := startProxy(t, "proxied")
	const job = `{"name":"job","task":{}}`
	p.request(1, "tools/call", job)
	task := p.await(p.stdout, `"id":1,.*"taskId":("[^"]+")`)
	p.request(2, "tools/call", job)
	p.await(p.stdout, `"id":2,.*"limited"`)
	p.request(3, "tools/call", `{"name":"release"}`)
	p.request(4, "tasks/result", `{"taskId":`+task+`}`)
	p.await(p.stdout, `"id":4,.*"done"`)
	p.request(5, "tools/call", job)
	p.await(p.stdout, `"id":5,.*"taskId"`)
	p.stdin.Close()
	p.wantExit(0)
}
