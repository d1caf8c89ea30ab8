// Package redistest runs real Redis servers on loopback for tests. Without
// redis-server on the PATH, a test that asks for one is skipped, or fails in CI.
package redistest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/internal/test/testenv"
)

const (
	host     = "127.0.0.1"
	patience = 30 * time.Second
)

// A Server is one redis-server process. It ends with the test.
type Server struct {
	Addr string // host:port, the same after a restart

	t              testing.TB
	program, dir   string
	mode, settings []string // the arguments before and after our own
	port, busPort  string
	process        *os.Process
	exited         chan struct{}
}

// Start runs a server with extra settings, such as "--appendonly", "yes".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	return start(t, nil, settings)
}

func start(t testing.TB, mode, settings []string) *Server {
	t.Helper()
	s := &Server{mode: mode, t: t, program: testenv.Program(t, "redis-server"), dir: t.TempDir(), settings: settings}
	t.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take a port before the server binds it
		ports := FreePorts(t, 2)
		s.port, s.busPort = ports[0], ports[1]
		s.Addr = net.JoinHostPort(host, s.port)
		if err = s.launch(); err == nil {
			return s
		}
	}
	t.Fatal(err)
	return nil
}

// URL returns the server's redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client with go-redis's defaults, except that it waits for a busy machine.
// It is closed with the test.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: patience})
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Stop saves the data and ends the server.
func (s *Server) Stop() {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
	defer client.Close()
	err := client.ShutdownSave(context.Background()).Err()
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Fatalf("redis-server did not stop: %v", err)
	}
}

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended already
		<-s.exited
	}
}

// Restart runs the server again after [Server.Stop] or [Server.Kill], with what it had saved.
func (s *Server) Restart() {
	s.t.Helper()
	if err := s.launch(); err != nil {
		s.t.Fatal(err)
	}
}

// Hang makes the server accept commands and answer none for a time.
func (s *Server) Hang(d time.Duration) {
	s.t.Helper()
	if err := s.Client().ClientPause(context.Background(), d).Err(); err != nil {
		s.t.Fatal(err)
	}
}

// AwaitPrimary waits until a replica has its primary's data.
func (s *Server) AwaitPrimary() {
	s.t.Helper()
	client := s.Client()
	Await(s.t, "replication", func() bool {
		return strings.Contains(client.Info(context.Background(), "replication").Val(), "master_link_status:up")
	})
}

// Await waits for something that servers do by themselves, and fails the test if it does not happen.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// StartSentinel runs a Sentinel that watches a primary under the name, and alone decides on a failover.
func StartSentinel(t testing.TB, name string, primary *Server) *Server {
	t.Helper()
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	text := fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 1\nsentinel down-after-milliseconds %[1]s 2000\nsentinel failover-timeout %[1]s 5000\n", name, host, primary.port)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return start(t, []string{file, "--sentinel"}, nil)
}

// FreePorts returns n ports on loopback that nothing listens on. It holds each
// until it has them all, since a busy system gives out the same one again.
func FreePorts(t testing.TB, n int) (ports []string) {
	t.Helper()
	for range n {
		l, err := net.Listen("tcp", host+":0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func (s *Server) launch() error {
	log, pidFile := filepath.Join(s.dir, "log"), filepath.Join(s.dir, "pid")
	cmd := exec.Command(s.program, slices.Concat(s.mode, []string{
		"--bind", host, "--port", s.port, "--cluster-port", s.busPort,
		"--dir", s.dir, "--logfile", log, "--pidfile", pidFile, "--save", "",
	}, s.settings)...)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		// Redis writes the file once it has the port, so whatever answers there is ours.
		if pid, _ := os.ReadFile(pidFile); string(pid) == fmt.Sprintln(cmd.Process.Pid) && s.answers() {
			return nil
		}
		select {
		case <-exited:
			deadline = time.Time{}
		case <-time.After(5 * time.Millisecond):
		}
	}
	s.Kill()
	text, _ := os.ReadFile(log)
	return fmt.Errorf("redis-server did not start:\n%s", text)
}

// answers reports whether the server has loaded its data. A demand for a password counts.
func (s *Server) answers() bool {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
	defer client.Close()
	err := client.Ping(context.Background()).Err()
	var reply redis.Error
	return err == nil || errors.As(err, &reply) && !redis.IsLoadingError(err)
}
