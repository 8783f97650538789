package consume

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"weir/internal/units"
	"weir/node/api/client"
)

const (
	// tailBytes leaves room for the exit status in the 1,000 bytes that a dead letter keeps of a reason.
	tailBytes = 900
	// killDelay is between asking a command to end and ending it. It is also how long
	// its children may keep its standard error open once it has exited.
	killDelay = time.Second
)

// Command is a line for the shell. Nothing of an event ever becomes part of it.
type Command struct {
	Line, Group string
	// Timeout, unless zero, bounds each run.
	Timeout time.Duration
}

// Run runs the command for each delivery in turn, and is for Options.Handle.
func (c *Command) Run(ctx context.Context, deliveries []client.Delivery) (answers []client.Answer, err error) {
	for i := range deliveries {
		failure, err := c.run(ctx, &deliveries[i])
		if err != nil || failure != "" && ctx.Err() != nil { // being ended is not the event's fault
			return answers, err
		}
		a := client.Answer{Receipt: deliveries[i].Receipt, Verdict: client.VerdictAck}
		if failure != "" {
			a.Verdict, a.Reason = client.VerdictReject, failure
		}
		answers = append(answers, a)
	}
	return answers, nil
}

// run returns why the command failed for this event, or an error if it would fail for any.
func (c *Command) run(ctx context.Context, d *client.Delivery) (failure string, err error) {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	variables, err := c.variables(d)
	if err != nil {
		return "", err
	}
	var stderr tail
	cmd := c.prepare(ctx)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), variables...), bytes.NewReader(d.Event.Bytes()), os.Stdout, &stderr
	if err := cmd.Start(); errors.Is(err, syscall.E2BIG) {
		return "the event's properties do not fit in a command's environment", nil
	} else if err != nil && ctx.Err() != nil {
		return "ended before it began", nil
	} else if err != nil {
		return "", fmt.Errorf("cannot run the command: %w", err)
	}
	outcome := cmd.Wait()
	if outcome == nil || errors.Is(outcome, exec.ErrWaitDelay) {
		return "", nil
	} else if outputIsClosed() { // as after `| head`, which would otherwise make a dead letter of every event
		return "", errors.Join(errors.New("the command's output has no reader: broken pipe"), killChildren(cmd))
	} else if failure = outcome.Error(); ctx.Err() != nil {
		failure, err = "not done after "+units.Duration(c.Timeout), killChildren(cmd)
	}
	if last := strings.TrimSpace(strings.ToValidUTF8(string(stderr), "")); last != "" {
		failure += ": " + last
	}
	return failure, err
}

func (c *Command) prepare(ctx context.Context) *exec.Cmd {
	cmd := shell(ctx, c.Line)
	cmd.WaitDelay = killDelay
	return cmd
}

// variables sets each one, even if empty, so that none is inherited from an outer consumer.
func (c *Command) variables(d *client.Delivery) ([]string, error) {
	e := &d.Event
	properties, err := json.Marshal(append([]client.UserProperty{}, e.UserProperties...))
	return []string{
		"WEIR_GROUP=" + c.Group, fmt.Sprint("WEIR_ATTEMPT=", d.Attempt),
		"WEIR_EVENT_ID=" + e.ID, "WEIR_EVENT_TOPIC=" + e.Topic, "WEIR_EVENT_TIME=" + e.Time,
		"WEIR_EVENT_SITE=" + e.Site, "WEIR_EVENT_DEVICE=" + e.Device, "WEIR_EVENT_CLIENT=" + e.Client,
		fmt.Sprint("WEIR_EVENT_PARTITION=", e.Partition), fmt.Sprint("WEIR_EVENT_OFFSET=", e.Offset), fmt.Sprint("WEIR_EVENT_SIZE=", len(e.Bytes())),
		"WEIR_EVENT_CONTENT_TYPE=" + e.ContentType, "WEIR_EVENT_RESPONSE_TOPIC=" + e.ResponseTopic,
		"WEIR_EVENT_CORRELATION_DATA=" + base64.StdEncoding.EncodeToString(e.CorrelationData), "WEIR_EVENT_USER_PROPERTIES=" + string(properties),
	}, err
}

// tail passes a command's standard error on, and keeps its end.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-tailBytes, 0):]
	return os.Stderr.Write(p)
}
