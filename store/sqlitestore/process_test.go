package sqlitestore_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/sqlitestore"
)

const workerVariable = "SQLITESTORE_TEST_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) == "" {
		os.Exit(m.Run())
	}
	if err := work(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// work says that it is ready, waits for the end of its input, and then prints a
// byte for each admitted call until one is refused.
func work(path, limit string) error {
	maximum, err := strconv.ParseInt(limit, 10, 64)
	if err != nil {
		return err
	}
	fmt.Print("r")
	if _, err := io.ReadAll(os.Stdin); err != nil {
		return err
	}
	store, err := sqlitestore.Open(path)
	if err != nil {
		return err
	}
	for {
		receipt, err := store.Reserve(context.Background(), call(start, callgate.Amount(maximum), "a", "b"))
		if err != nil {
			return err
		}
		if !receipt.Admitted {
			return store.Close()
		}
		fmt.Print(".")
	}
}

type worker struct {
	*exec.Cmd
	gate io.Closer
	out  *bufio.Reader
}

func startWorker(t *testing.T, path string, limit int) worker {
	program, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), program, path, strconv.Itoa(limit))
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"=1", "GORACE=atexit_sleep_ms=0"), os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	w := worker{cmd, in, bufio.NewReader(out)}
	_, err = w.out.ReadByte()
	must(t, err)
	return w
}

func (w worker) admitted(t *testing.T) int {
	n, err := io.Copy(io.Discard, w.out)
	must(t, err)
	return int(n)
}

func copyFixture(t *testing.T, name, path string) {
	data, err := os.ReadFile("../testdata/" + name)
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))
}

func TestEightProcessesCreateOrUpgradeOneFile(t *testing.T) {
	const limit = 100
	for _, fixture := range []string{"", "", "", "sqlite-v1.db", "sqlite-v1-sets.db"} {
		path := newPath(t)
		if fixture != "" {
			copyFixture(t, fixture, path)
		}
		var workers []worker
		for range 8 {
			workers = append(workers, startWorker(t, path, limit))
		}
		for _, w := range workers {
			w.gate.Close()
		}
		total := 0
		for _, w := range workers {
			total += w.admitted(t)
			must(t, w.Wait())
		}
		if total != limit {
			t.Fatalf("admitted %d, want %d", total, limit)
		}
		if version := queryInt(t, connect(t, path), "PRAGMA user_version"); version != 2 {
			t.Errorf("%q: the file has version %d", fixture, version)
		}
	}
}

func TestKilledProcessLosesNothing(t *testing.T) {
	const limit = 1 << 30
	path, counted := newPath(t), 0
	for _, before := range []int{0, 1, 17, 130, 1100} { // the last passes a checkpoint
		w := startWorker(t, path, limit)
		w.gate.Close()
		_, err := w.out.Discard(before)
		must(t, err)
		must(t, w.Process.Kill())
		admitted := counted + before + w.admitted(t)
		_ = w.Wait() // it was killed

		store := open(t, path)
		spent := func(name string) int {
			amount, _, err := store.Read(t.Context(), start, call(start, 1, name).Charges[0].Key)
			must(t, err)
			return int(amount)
		}
		// One more may have been committed and not yet reported.
		counted = spent("a")
		if counted != admitted && counted != admitted+1 || counted != spent("b") {
			t.Fatalf("%d calls were admitted, and the counters have %d and %d", admitted, counted, spent("b"))
		}
		must(t, store.Close())
	}
}
