package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"weir/internal/units"
	"weir/node/api/client"
)

const payloadHelp = "Payloads go byte for byte to a file or a pipe. On a terminal, control characters are escaped."

func newRead(t *target) *cobra.Command {
	var (
		replay client.Replay
		format string
	)
	cmd := &cobra.Command{Use: "read STREAM", Short: "Replay a stream, such as events", Args: takes("STREAM")}
	cmd.Long = cmd.Short + ".\n" + payloadHelp
	cmd.Flags().StringVar(&replay.From, "from", "start", "`WHERE` to begin: start, now, a duration ago, an RFC 3339 time or an event id")
	cmd.Flags().StringVar(&replay.Until, "until", "", "`WHERE` to end, in the forms of --from; that event or time is left out")
	cmd.Flags().Uint64Var(&replay.Limit, "limit", 0, "end after `N` events")
	cmd.Flags().StringVar(&replay.Filter, "filter", "", "only the topics that this `FILTER` selects")
	cmd.Flags().BoolVarP(&replay.Follow, "follow", "f", false, "go on into new events")
	define(cmd.Flags(), &format, "format", "payload", oneOf("payload", "json"), "`FORMAT` payload or json, one event a line")
	asJSON := jsonFlag(cmd)
	cmd.RunE = t.run(func(ctx context.Context, c *client.Client, args []string) error {
		replay.Stream = args[0]
		r := &reading{out: newPrinter(), json: *asJSON || format == "json"}
		err := c.Read(ctx, replay, r.take)
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusBadRequest {
			return usageError{err}
		} else if replay.Follow && ctx.Err() != nil {
			err = nil // the only way that following ends
		}
		if r.unrepaired > 0 {
			err = errors.Join(err, fmt.Errorf("the disk has lost %s that may be of this stream, so the output may be incomplete\n`weir status` says what has been repaired since", units.Quantity(r.unrepaired, "event")))
		}
		return errors.Join(err, r.out.Flush())
	})
	return cmd
}

type reading struct {
	out        *printer
	json       bool
	unrepaired uint64
}

func (r *reading) take(line *client.Line) error {
	switch {
	case line.Event != nil && r.json:
		return printJSON(r.out, line.Event, "")
	case line.Event != nil:
		return r.out.line(line.Event.Bytes())
	case line.Missed != nil:
		r.noteMissed(line.Missed)
	}
	return r.out.Flush()
}

func (r *reading) noteMissed(m *client.Missed) {
	if m.Expired > 0 {
		note("passed over %s that retention had freed", units.Quantity(m.Expired, "event"))
	}
	if m.Repaired > 0 {
		note("passed over %s: repaired, and so later in the log and marked late", units.Quantity(m.Repaired, "damaged event"))
	}
	if m.Damaged > m.Repaired {
		r.unrepaired += m.Damaged - m.Repaired
		note("passed over %s", units.Quantity(m.Damaged-m.Repaired, "damaged event"))
	}
}
