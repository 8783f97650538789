package test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"weir/internal/lean"
)

var (
	rounds    = flag.Int("rounds", 3, "how often BenchmarkTargets and BenchmarkScale run each workload against each broker")
	chartFile = flag.String("chart", "", "where BenchmarkTargets draws its chart, as SVG")
)

// broker is a fresh one, and the arguments with which `weir bench` gets in.
type broker struct {
	*process
	address string
	args    []string
	// events is enough for a few seconds of the rate workload.
	events int
}

type contender struct {
	name  string
	start func(*testing.B) broker
}

var (
	plainWeir = contender{"weir", func(b *testing.B) broker {
		n := newNode(b, "--allow-anonymous")
		return broker{n.process, n.MQTT, []string{n.MQTT}, 2_000_000}
	}}
	secureWeir = contender{"weir with TLS", func(b *testing.B) broker {
		n := newNode(b)
		d := n.device("load", "--allow", "bench/#")
		return broker{n.process, n.MQTTTLS, []string{"mqtts://load:" + d.Password + "@" + n.MQTTTLS, "--ca", n.caFile()}, 2_000_000}
	}}
	natsServer = contender{"NATS", func(b *testing.B) broker {
		needs(b, "nats-server")
		dir, address := b.TempDir(), freeAddress(b)
		path := filepath.Join(dir, "nats.conf")
		config := fmt.Sprintf("server_name: peer\nlisten: %s\njetstream { store_dir: %q }\nmqtt { listen: %s }\n", freeAddress(b), dir, address)
		check(b, os.WriteFile(path, []byte(config), 0o600))
		p := command(b, "nats-server", "-c", path).start()
		p.awaitPort(address)
		return broker{p, address, []string{address}, 200_000}
	}}
	mosquitto = contender{"Mosquitto", func(b *testing.B) broker {
		p, address := runMosquitto(b, tunedMosquitto(b))
		return broker{p, address, []string{address}, 200_000}
	}}
)

func tunedMosquitto(b *testing.B) string {
	return "persistence true\npersistence_location " + b.TempDir() + "/\nmax_queued_messages 0\nmax_inflight_messages 1000\nset_tcp_nodelay true\n"
}

// benchResult is what `weir bench --json` prints, in part.
type benchResult struct {
	Acknowledged, Delivered, Lost, Repeated int
	Rate                                    float64                    `json:"delivered_per_second"`
	Latency                                 struct{ P50, P99 float64 } `json:"delivery_seconds"`
}

// bench fails if the broker loses, repeats or reorders anything.
func (k broker) bench(args ...string) benchResult {
	return decode[benchResult](k.t, command(k.t, binary, slices.Concat([]string{"bench", "--json", "--quiet"}, k.args, args)...).succeeds())
}

// inTurn gives each contender a fresh start in each round, so that a machine's drift is shared. It returns each one's medians.
func inTurn(b *testing.B, contenders []contender, measure func(broker) []float64) map[string][]float64 {
	runs := map[string][][]float64{}
	for range *rounds {
		for _, c := range contenders {
			k := c.start(b)
			runs[c.name] = append(runs[c.name], measure(k))
			k.kill()
		}
	}
	medians := map[string][]float64{}
	for name, all := range runs {
		medians[name] = mediansOf(all)
	}
	return medians
}

func mediansOf(runs [][]float64) (medians []float64) {
	for i := range runs[0] {
		var values []float64
		for _, run := range runs {
			values = append(values, run[i])
		}
		slices.Sort(values)
		medians = append(medians, values[len(values)/2])
	}
	return medians
}

// BenchmarkTargets runs every workload against weir and its peers, and prints how each target stands. It fails on no figure.
func BenchmarkTargets(b *testing.B) {
	card := new(scorecard)
	for _, w := range []struct {
		name string
		run  func(*testing.B, *scorecard)
	}{
		{"rate", scoreRate}, {"lockstep", scoreLockstep}, {"latency", scoreLatency}, {"fanout", scoreFanOut}, {"idle", scoreIdleConnections}, {"catch-up", scoreCatchUp},
		{"slow-sync", scoreSlowSync}, {"wear", scoreWear}, {"at-rest", scoreAtRest}, {"start-up", scoreStartUp},
	} {
		b.Run(w.name, func(b *testing.B) {
			w.run(b, card)
			b.ReportMetric(0, "ns/op")
		})
	}
	fmt.Print(card.table())
	if *chartFile != "" {
		check(b, os.WriteFile(*chartFile, []byte(card.chart()), 0o644))
	}
}

var rivals = []contender{plainWeir, natsServer, mosquitto}

func scoreRate(b *testing.B, card *scorecard) {
	m := inTurn(b, append(slices.Clone(rivals), secureWeir), func(k broker) []float64 {
		peak := k.peakMemory()
		return []float64{k.bench("--events", fmt.Sprint(k.events)).Rate, peak().Anonymous}
	})
	card.add(scoreOf("rate", "events/s", m, 0).versus("NATS", atLeast, 6).charted())
	card.add(score{name: "rate with TLS, a credential and permissions", unit: "events/s", weir: m[secureWeir.name][0]}.relative("plain", m["weir"][0], atLeast, 0.8))
	card.add(scoreOf("anonymous memory at that rate", "MB", m, 1).absolute(atMost, 150))
}

func scoreLockstep(b *testing.B, card *scorecard) {
	m := inTurn(b, rivals, func(k broker) []float64 { return []float64{k.bench("--workload", "lockstep", "--for", "5s").Rate} })
	card.add(scoreOf("lockstep", "events/s", m, 0).versus("NATS", atLeast, 2).charted())
}

func scoreLatency(b *testing.B, card *scorecard) {
	m := inTurn(b, append(slices.Clone(rivals), disklessWeir), func(k broker) []float64 {
		l := k.bench("--workload", "latency", "--for", "5s").Latency
		return []float64{l.P50 * 1000, l.P99 * 1000}
	})
	card.add(scoreOf("latency, p50", "ms", m, 0))
	card.add(scoreOf("latency, p99", "ms", m, 1).versus("NATS", atMost, 1).charted())
	card.add(score{name: "the same on tmpfs, where a sync costs nothing", unit: "ms", weir: m[disklessWeir.name][1]})
}

func scoreFanOut(b *testing.B, card *scorecard) {
	m := inTurn(b, []contender{plainWeir, mosquitto}, func(k broker) []float64 { return []float64{k.bench("--workload", "fanout", "--events", "500").Rate} })
	card.add(scoreOf("fan-out", "deliveries/s", m, 0).versus("Mosquitto", atLeast, 3).charted())
}

// crowd holds connections open until the function that it returns is called.
func (k broker) crowd(count int, persistent bool, each func(int, *lean.Conn) error) (leave func()) {
	conns := make([]*lean.Conn, count)
	for i := range conns {
		c, err := lean.Target{Address: k.address}.Connect(fmt.Sprint("idle-", i), persistent)
		check(k.t, err)
		check(k.t, each(i, c))
		conns[i] = c
	}
	return func() {
		for _, c := range conns {
			check(k.t, c.Close())
		}
	}
}

func scoreIdleConnections(b *testing.B, card *scorecard) {
	const count = 10_000
	m := inTurn(b, rivals, func(k broker) []float64 {
		before := k.memory().Resident
		defer k.crowd(count, false, func(_ int, c *lean.Conn) error { return c.Ping() })()
		time.Sleep(time.Second)
		return []float64{(k.memory().Resident - before) * 1000 / count}
	})
	card.add(scoreOf("an idle connection", "KB", m, 0).absolute(atMost, 12).charted())
}

func scoreCatchUp(b *testing.B, card *scorecard) {
	var ours, theirs [][]float64
	for range *rounds {
		own, bridge := catchUp(b, outage{catchUpEvents, 100 * time.Millisecond, 0, false}), catchUpOfAMosquittoBridge(b)
		ours, theirs = append(ours, []float64{own.rate, own.bytes}), append(theirs, []float64{bridge.rate, bridge.bytes})
	}
	m := map[string][]float64{"weir": mediansOf(ours), "Mosquitto": mediansOf(theirs)}
	card.add(scoreOf("catch-up", "events/s", m, 0).versus("Mosquitto", atLeast, 20).charted())
	card.add(scoreOf("link bytes an event in catch-up", "bytes", m, 1).absolute(atMost, 25))
}
