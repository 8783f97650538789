package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// slowSyncWeir runs under strace, which holds up the return of every call that syncs, and stops at no other.
var slowSyncWeir = contender{"weir", func(b *testing.B) broker {
	const calls = "fsync,fdatasync,msync"
	needs(b, "strace")
	address := freeAddress(b)
	// -D leaves weir the child, so that it can be ended.
	p := command(b, "strace", "-D", "-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace="+calls, "-e", "inject="+calls+":delay_exit=10000",
		binary, "serve", "--data", b.TempDir(), "--mqtt", address, "--allow-anonymous", "--mqtt-tls", "off", "--mesh", "off", "--api", "off").start()
	p.awaitPort(address)
	return broker{process: p, args: []string{address}}
}}

// disklessWeir tells weir's own part of a latency from the disk's.
var disklessWeir = contender{"weir on tmpfs", func(b *testing.B) broker {
	dir, err := os.MkdirTemp("/dev/shm", "weir-bench")
	check(b, err)
	b.Cleanup(func() { check(b, os.RemoveAll(dir)) })
	n := newNodeIn(b, dir, "--allow-anonymous")
	return broker{process: n.process, args: []string{n.MQTT}}
}}

func scoreSlowSync(b *testing.B, card *scorecard) {
	m := inTurn(b, []contender{slowSyncWeir}, func(k broker) []float64 { return []float64{k.bench("--for", "5s").Rate} })
	card.add(scoreOf("rate with a sync of 10 ms", "events/s", m, 0).absolute(atLeast, 50_000))
}

// sectorsWritten is by the device that a directory is on, so it has the file system's journal too.
func sectorsWritten(b *testing.B, dir string) float64 {
	device := strings.TrimSpace(command(b, "findmnt", "-n", "-o", "SOURCE", dir).succeeds())
	sectors, err := strconv.ParseFloat(strings.Fields(loaded(b, "/sys/block/"+filepath.Base(device)+"/stat"))[6], 64)
	check(b, err)
	return sectors
}

func scoreWear(b *testing.B, card *scorecard) {
	const commits = 2000
	if needs(b, "mkfs.ext4", "mount", "findmnt"); os.Geteuid() != 0 {
		b.Skip("needs root, to mount a loop device")
	}
	image := filepath.Join(b.TempDir(), "disk")
	command(b, "mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "2G").succeeds()
	dir := mount(b, image)
	n := newNodeIn(b, filepath.Join(dir, "weir"), "--allow-anonymous")
	syscall.Sync()
	before := sectorsWritten(b, dir)
	broker{process: n.process, args: []string{n.MQTT}}.bench("--devices", "1", "--in-flight", "1", "--rate", "100", "--events", fmt.Sprint(commits))
	syscall.Sync()
	card.add(score{name: "device writes for a small commit", unit: "KB", weir: (sectorsWritten(b, dir) - before) * 512 / 1000 / commits}.absolute(atMost, 16))
}

// The node has had some traffic, and has a persistent session. Badger lists its directory every
// minute, and the first time after a change the file system writes that directory's access time.
func scoreAtRest(b *testing.B, card *scorecard) {
	const settling, watched = 70 * time.Second, time.Minute
	k := plainWeir.start(b)
	k.bench("--events", "1000")
	time.Sleep(settling)
	used, written := processorTime(b, k.Process.Pid), k.writtenBytes()
	time.Sleep(watched)
	card.add(score{name: "an idle node's resident memory", unit: "MB", weir: k.memory().Resident}.absolute(atMost, 40))
	card.add(score{name: "its processor time", unit: "% of a core", weir: 100 * (processorTime(b, k.Process.Pid) - used).Seconds() / watched.Seconds()}.absolute(atMost, 1))
	card.add(score{name: "its disk writes in a minute", unit: "bytes", weir: k.writtenBytes() - written}.absolute(atMost, 0))
}

// Each start follows a kill in the midst of the rate workload, and lasts until a publish is acknowledged.
func scoreStartUp(b *testing.B, card *scorecard) {
	n := newNode(b, "--allow-anonymous", "--max-disk", "16GB")
	n.fillWith10GB()
	var starts [][]float64
	for range *rounds {
		load := command(b, binary, "bench", n.MQTT, "--for", "1m", "--subscribers", "0").start()
		n.awaitEvents(n.status().Store.TotalEvents + 1_000_000)
		n.kill()
		load.kill()
		began := time.Now()
		n.serve()
		n.weir("pub", "a", "b").succeeds()
		starts = append(starts, []float64{time.Since(began).Seconds()})
	}
	card.add(score{name: "start-up after kill -9 with 10 GB", unit: "s", weir: mediansOf(starts)[0]}.absolute(atMost, 2))
}
