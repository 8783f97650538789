//go:build linux

// Package faults runs a mesh of the built binary under traffic and seeded faults. docs/testing.md has the method.
package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/internal/testkit"
)

// patience bounds every wait. It is long because it is only for failing tests.
const patience = 2 * time.Minute

// sandboxVariable has the directory for everything that a run makes. It is set only inside the sandbox.
const sandboxVariable = "FAULTS_SANDBOX"

// TestMain runs the tests again as the first process of new process, mount and network
// namespaces. However that process ends, the kernel then ends every node and drops every
// mount, loop device and link. The sandbox has no route to anywhere else.
func TestMain(m *testing.M) {
	flag.Parse()
	if lacking() != "" || sandboxed() {
		m.Run()
		return
	}
	if err := runInSandbox(); err != nil {
		fmt.Fprintln(os.Stderr, "the sandbox:", err)
		os.Exit(1)
	}
}

func sandboxed() bool { return os.Getpid() == 1 && os.Getenv(sandboxVariable) != "" }

func lacking() string {
	if os.Geteuid() != 0 {
		return "root, for namespaces and loop devices"
	}
	for _, program := range []string{"ip", "nft", "nsenter", "mkfs.ext4", "mount", "fstrim"} {
		if _, err := exec.LookPath(program); err != nil {
			return program + " on the PATH"
		}
	}
	return ""
}

func runInSandbox() error {
	dir, err := os.MkdirTemp("", "weir-faults-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	cmd := exec.CommandContext(ctx, os.Args[0], os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), sandboxVariable+"="+dir, "TMPDIR="+dir)
	// With Unshareflags, Go also makes the new namespace's mounts private.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	// Pdeathsig follows the thread that started the process.
	runtime.LockOSThread()
	return errors.Join(cmd.Run(), os.RemoveAll(dir))
}

func needsSandbox(t *testing.T) {
	if !sandboxed() {
		t.Skip("needs ", lacking())
	}
}

var must = testkit.NoError

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testkit.Eventually(t, patience, what, holds)
}

// execute runs a program to its end, and returns its standard output.
func execute(t *testing.T, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var problems strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.Env = &problems, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv(sandboxVariable)}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &problems)
	}
	return strings.TrimSpace(string(out))
}
