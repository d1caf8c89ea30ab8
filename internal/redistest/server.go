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
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/internal/testenv"
)

const (
	host     = "127.0.0.1"
	patience = 30 * time.Second
)

// A Server is one redis-server process. It ends with the test.
type Server struct {
	Addr string // host:port, the same after a restart

	t             testing.TB
	program, dir  string
	settings      []string
	port, busPort string
	process       *os.Process
	exited        chan struct{}
}

// Start runs a server with extra settings, such as "--appendonly", "yes".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := &Server{t: t, program: testenv.Program(t, "redis-server"), dir: t.TempDir(), settings: settings}
	t.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take a port before the server binds it
		s.port, s.busPort = freePort(t), freePort(t)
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

// Client returns a new client with go-redis's defaults. It is closed with the test.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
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

func (s *Server) launch() error {
	log, pidFile := filepath.Join(s.dir, "log"), filepath.Join(s.dir, "pid")
	cmd := exec.Command(s.program, append([]string{
		"--bind", host, "--port", s.port, "--cluster-port", s.busPort,
		"--dir", s.dir, "--logfile", log, "--pidfile", pidFile, "--save", "",
	}, s.settings...)...)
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

func freePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
