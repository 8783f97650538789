package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"weir/internal/lean"
	"weir/internal/topic"
	"weir/internal/units"
)

// workloads has what each one gives the flags that are not given.
var workloads = map[string]lean.Trial{
	"rate":     {Devices: 100, InFlight: 20, Subscribers: 1},
	"lockstep": {Devices: 1000, InFlight: 1, Subscribers: 1},
	"latency":  {Devices: 100, InFlight: 20, Subscribers: 1, Rate: 50},
	// In a fixed time, the publisher could get hours ahead of so many subscribers.
	"fanout": {Devices: 1, InFlight: 20, Subscribers: 1000, Events: 2000},
}

const (
	maxBenchClients = 1_000_000
	// maxBenchPairs bounds devices times subscribers or events in flight, for each of which something is remembered.
	maxBenchPairs = 20_000_000
)

func newBench(t *target) *cobra.Command {
	var (
		workload string
		given    lean.Trial
		broker   benchBroker
	)
	cmd := &cobra.Command{
		Use: "bench [URL]", Short: "Measure this machine, or any MQTT broker", Args: cobra.MaximumNArgs(1),
		Long: "Put load on the MQTT broker at mqtt://HOST[:PORT] or mqtts://HOST[:PORT], and check that every event arrives once and in order.\n" +
			"With no URL it measures a node of its own in a scratch directory, and leaves yours alone.\n" +
			"It publishes JSON with MQTT 3.1.1 at QoS 1, and prints the rates and percentiles of the time to the acknowledgement\n" +
			"and to the delivery. The exit status is 1 if any event is lost, repeated or out of order.",
	}
	f := cmd.Flags()
	f.SortFlags = false
	define(f, &workload, "workload", "rate", oneOf("rate", "lockstep", "latency", "fanout"), "`NAME`: rate, lockstep, latency or fanout. It sets the next four")
	define(f, &given.Devices, "devices", "", within(1, maxBenchClients), "`N` publishers, each with a topic")
	define(f, &given.InFlight, "in-flight", "", within(1, 65535), "`N` unacknowledged events for each")
	define(f, &given.Rate, "rate", "", parseEventRate, "`N` events a second from each, or off for as many as the broker takes")
	define(f, &given.Subscribers, "subscribers", "", within(0, 100_000), "`N` persistent subscribers, each of which must get everything")
	define(f, &given.Idle, "idle", "", within(0, maxBenchClients), "`N` more connections that do nothing")
	define(f, &given.Size, "size", "", parseEventSize, "pad events to this `SIZE`, up to 32MiB (default: about 180 bytes)")
	define(f, &given.Duration, "for", "10s", parseRunTime, "publish for this `DURATION`")
	define(f, &given.Events, "events", "", within(1, 1<<31-1), "publish `N` events in all, however long that takes")
	f.StringVar(&given.Topic, "topic", "bench", "the `PREFIX` of the topics")
	broker.addFlags(f)
	cmd.MarkFlagsMutuallyExclusive("for", "events")
	asJSON, quiet := jsonFlag(cmd), quietFlag(cmd)
	cmd.RunE = run(func(ctx context.Context, args []string) error {
		trial, err := completeTrial(given, workloads[workload], f)
		if err != nil {
			return err
		}
		target, stop, err := broker.open(ctx, args, t.ca, trial)
		if err != nil {
			return err
		}
		end := newProgress("bench", *quiet).followTrial(&trial)
		result, err := trial.Run(ctx, target)
		end()
		if err = errors.Join(err, stop()); err != nil {
			return err
		}
		return errors.Join(show(*asJSON, benchReportOf(trial, result), describeBench), result.Fault())
	})
	return cmd
}

func completeTrial(t, workload lean.Trial, f *pflag.FlagSet) (lean.Trial, error) {
	for name, fill := range map[string]func(){
		"devices": func() { t.Devices = workload.Devices }, "in-flight": func() { t.InFlight = workload.InFlight },
		"rate": func() { t.Rate = workload.Rate }, "subscribers": func() { t.Subscribers = workload.Subscribers },
	} {
		if !f.Changed(name) {
			fill()
		}
	}
	if !f.Changed("for") && t.Events == 0 {
		t.Events = workload.Events
	}
	if t.Events > 0 {
		t.Duration = 0
	}
	if err := topic.CheckName(t.Topic + "/0"); err != nil {
		return t, usagef("--topic %.80q: %w", t.Topic, err)
	} else if int64(t.Devices)*int64(max(t.Subscribers, t.InFlight)) > maxBenchPairs {
		return t, usagef("--devices times --subscribers or --in-flight is over the limit of %s", units.Count(maxBenchPairs))
	} else if int64(t.Devices)*int64(t.InFlight)*int64(t.Size) > 1<<30 {
		return t, usagef("that would have over 1 GiB in flight: lower --devices, --in-flight or --size")
	}
	return t, nil
}

func parseEventRate(text string) (float64, error) {
	if n, err := orOff(parseCount)(text); err == nil {
		return float64(n), nil
	} else if rate, err := strconv.ParseFloat(text, 64); err == nil && rate >= 0.001 && rate <= 1e9 {
		return rate, nil
	}
	return 0, errors.New("give a number such as 50 or 0.1, or off")
}

func parseEventSize(text string) (int, error) {
	size, err := parseSmallSize(text)
	if size > 32<<20 {
		return 0, errors.New("the limit is 32MiB")
	}
	return size, err
}

func parseRunTime(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && d <= 0 {
		err = errors.New("give a time such as 10s")
	}
	return d, err
}
