package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/kafka/internal/code"
	"weir/kafka/internal/fetch"
	"weir/kafka/internal/frame"
)

const plainMechanism = "PLAIN"

var errLoginTimeout = fmt.Errorf("the client has not logged in within %v", loginTimeout)

// logIn serves the requests that a stranger may make. One that makes any other is known by its certificate, or is a guest.
func (c *conn) logIn() error {
	timer := time.AfterFunc(loginTimeout, func() { c.stop(errLoginTimeout) })
	defer timer.Stop()
	for range maxLoginRequests {
		size, key, err := frame.Peek(c.in)
		if err != nil {
			return err
		} else if key != kmsg.ApiVersions && key != kmsg.SASLHandshake {
			// Whatever else has strayed onto the port is no failed login.
			if err := frame.CheckSize(size, maxProduceBytes); err != nil {
				return err
			}
			return c.admit("", auth.Claim{}, c.listener.Guest)
		}
		in, err := c.receiveSmall()
		if err != nil {
			return err
		} else if key == kmsg.SASLHandshake {
			return c.shakeHands(in)
		} else if err := c.dispatch(in); err != nil {
			return err
		}
		// A client may connect long before it has anything to ask.
		if len(c.tlsState().PeerCertificates) > 0 || c.listener.Guest != nil {
			timer.Reset(idleTimeout)
		}
	}
	return c.admit("", auth.Claim{}, c.listener.Guest)
}

func (c *conn) receiveSmall() (in *arrival, err error) {
	whole, err := frame.Read(c.in, maxLoginBytes)
	if in = new(arrival); err == nil {
		in.Header, in.body, err = frame.Split(whole)
	}
	return in, err
}

func (c *conn) shakeHands(in *arrival) error {
	decoded, err := c.decode(in)
	if err != nil {
		return err
	}
	request := decoded.(*kmsg.SASLHandshakeRequest)
	if request.Mechanism != plainMechanism {
		err = code.Errorf(kerr.UnsupportedSaslMechanism, "the SASL mechanism %.40q is not supported: use PLAIN", request.Mechanism)
	}
	response := &kmsg.SASLHandshakeResponse{Version: request.Version, ErrorCode: code.Of(err), SupportedMechanisms: []string{plainMechanism}}
	if err := errors.Join(err, c.send(in.Header, response)); err != nil {
		return err
	} else if request.Version > 0 {
		return c.authenticate()
	}
	// After version 0 the message comes bare, and an empty frame accepts it.
	message, err := frame.Read(c.in, maxLoginBytes)
	if err != nil {
		return err
	} else if err := c.admitPlain(in.Client, message); err != nil {
		return err
	}
	return c.link.write(make([]byte, 4))
}

func (c *conn) authenticate() error {
	in, err := c.receiveSmall()
	if err != nil {
		return err
	} else if in.Key != kmsg.SASLAuthenticate {
		return fmt.Errorf("%w: %s follows the SASL handshake", frame.ErrMalformed, in.Key.Name())
	}
	request, err := c.decode(in)
	if err != nil {
		return err
	}
	response := &kmsg.SASLAuthenticateResponse{Version: in.Version, SASLAuthBytes: []byte{}}
	if err = c.admitPlain(in.Client, request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes); err != nil {
		// Clients give up for good on a failed authentication, and try again after a closed connection.
		if c.who != nil || c.ctx.Err() != nil || errors.Is(err, auth.ErrBusy) {
			return err
		}
		// The client is told less than the journal, so that it cannot probe for device names.
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("bad user name or password")
	}
	return errors.Join(err, c.send(in.Header, response))
}

// admitPlain takes the message of RFC 4616.
func (c *conn) admitPlain(client string, message []byte) error {
	parts := bytes.SplitN(message, []byte{0}, 3)
	if len(parts) < 3 || len(parts[0]) > 0 && !bytes.Equal(parts[0], parts[1]) {
		return fmt.Errorf("%w: the PLAIN message lacks a field, or asks to act as someone else", frame.ErrMalformed)
	}
	return c.admit(client, auth.Claim{Username: string(parts[1]), Password: parts[2]}, nil)
}

func (c *conn) admit(client string, claim auth.Claim, guest *auth.Identity) error {
	s := c.server
	claim.Certificates, claim.Address = c.tlsState().PeerCertificates, c.raw.RemoteAddr().String()
	err := c.identify(claim, guest)
	if err == nil {
		err = s.door.admit(c, s.opts.MaxConnections)
	}
	if err == nil {
		err = s.opts.Files.CheckRoom()
	}
	if err == nil {
		c.publisher, err = s.opts.Streams.Connect(c.who, nil, c.stop)
	}
	if err == nil {
		c.log = fetch.NewReader(s.opts.Store, s.opts.Streams, s.responseMemory, c.who)
		return nil
	} else if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	s.counters.refusedLogins.Add(1)
	s.opts.Streams.RecordRefusedLogin(stream.Note{Action: "kafka.refuse", Address: claim.Address, Object: client, Detail: err.Error()}, c.who, claim, err)
	return err
}

func (c *conn) identify(claim auth.Claim, guest *auth.Identity) (err error) {
	if c.who = guest; guest != nil {
		return nil
	}
	patience, cancel := context.WithTimeout(c.ctx, loginTimeout)
	defer cancel()
	if c.login, err = c.server.opts.Directory.Login(patience, claim); err != nil {
		return err
	}
	c.who = c.login.Identity
	c.login.OnEnd(c.stop)
	return nil
}

func (c *conn) refuseSecondLogin(h frame.Header, request kmsg.Request) error {
	response := request.ResponseKind()
	setErrorCode(response, kerr.IllegalSaslState)
	return c.send(h, response)
}
