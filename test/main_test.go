// Package test drives the built binary, as users and other people's clients do.
package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/testkit"
)

// patience bounds every wait. It is long because it is only for failing tests.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-test-")
	if err == nil {
		binary = filepath.Join(dir, "weir")
		if err = build(); err == nil {
			m.Run()
		}
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// build makes the static binary that a release has, or one with the race detector if the tests have that.
func build() error {
	mode, cgo := "-trimpath", "CGO_ENABLED=0"
	if testkit.HasRaceDetector() {
		mode, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", "build", mode, "-o", binary, "../cmd/weir")
	cmd.Env, cmd.Stderr = append(os.Environ(), cgo), os.Stderr
	return cmd.Run()
}

var check = testkit.NoError

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

func contains(t testing.TB, text, fragment string) {
	t.Helper()
	if !strings.Contains(text, fragment) {
		t.Fatalf("%q is not in:\n%s", fragment, text)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testkit.Eventually(t, patience, what, holds)
}

func needs(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s on the PATH", program)
		}
	}
}

var lastPort atomic.Int32

// freeAddress is for a port that must be known beforehand or outlive a restart.
// It is below those that the system hands out, so nothing takes it in between.
func freeAddress(t testing.TB) string {
	const first, count = 20_000, 12_000
	for range count {
		address := fmt.Sprint("127.0.0.1:", first+(os.Getpid()*100+int(lastPort.Add(1)))%count)
		if tcp, err := net.Listen("tcp", address); err == nil {
			udp, err := net.ListenPacket("udp", address)
			if check(t, tcp.Close()); err == nil {
				check(t, udp.Close())
				return address
			}
		}
	}
	t.Fatal("no free port")
	return ""
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

// output may be read while its process writes it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// process is a program that a test has started. It does not outlive the test.
type process struct {
	*exec.Cmd
	t              testing.TB
	stdout, stderr output
	done           chan struct{}
}

func command(t testing.TB, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(context.WithoutCancel(t.Context()), program, args...), t: t, done: make(chan struct{})}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	// Nothing of the user's own node or settings may reach a test.
	p.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") }),
		"XDG_STATE_HOME="+filepath.Dir(binary), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return p
}

func (p *process) with(env ...string) *process {
	p.Env = append(p.Env, env...)
	return p
}

func (p *process) reading(input io.Reader) *process {
	p.Stdin = input
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	check(p.t, p.Start())
	go func() {
		defer close(p.done)
		_ = p.Wait() // exitCode tells
	}()
	p.t.Cleanup(func() {
		if p.kill(); strings.Contains(p.stderr.String(), "DATA RACE") || p.t.Failed() && p.stderr.String() != "" {
			p.t.Errorf("%s said:\n%.5000s", p.Args[:min(2, len(p.Args))], p.stderr.String())
		}
	})
	return p
}

func (p *process) signal(sig os.Signal) {
	if err := p.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		check(p.t, err)
	}
}

func (p *process) kill() {
	p.signal(os.Kill)
	<-p.done
}

func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%s does not end", p.Args)
	}
	return p.ProcessState.ExitCode()
}

// succeeds runs the process, and returns its standard output.
func (p *process) succeeds() string {
	p.t.Helper()
	return p.start().succeeded()
}

func (p *process) succeeded() string {
	p.t.Helper()
	equal(p.t, fmt.Sprint("exit status of ", p.Args[1:]), p.exitCode(), 0)
	return p.stdout.String()
}

// fails runs the process, and requires an exit status and a message.
func (p *process) fails(status int, message string) {
	p.t.Helper()
	equal(p.t, fmt.Sprint("exit status of ", p.Args[1:]), p.start().exitCode(), status)
	contains(p.t, p.stderr.String(), message)
	equal(p.t, "standard output", p.stdout.String(), "")
}
