package doctor

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"weir/internal/lobby"
	"weir/internal/units"
	"weir/node/api/client"
	"weir/store"
)

const (
	// udpBufferBytes is what quic-go asks for, each way.
	udpBufferBytes = 7 << 20
	// clockSlack allows for a file system whose times are coarse, or are another machine's.
	clockSlack = time.Minute
	timeSource = "give this machine a time source, as with `timedatectl set-ntp true` or chrony"
)

func (r *report) clock() {
	var written time.Time
	if info, err := os.Stat(filepath.Join(r.storeDir(), "log")); err == nil {
		written = info.ModTime()
	}
	synced, known := clockSynced()
	r.judgeClock(time.Now(), written, synced, known)
}

func (r *report) judgeClock(now, written time.Time, synced, known bool) {
	reading := now.UTC().Format(time.RFC3339)
	switch {
	case !store.ClockIsSet(now):
		r.fail(timeSource, "it is not set, and reads %s, so events get wrong times", reading)
	case known && synced:
		r.ok("it reads %s, and is synchronised", reading)
	case written.Sub(now) > clockSlack:
		r.warn(timeSource, "it reads %s, which is %s before the log was last written", reading, units.Duration(written.Sub(now)))
	case known:
		r.warn(timeSource, "it reads %s and is not synchronised, so the times of events will drift", reading)
	default:
		r.ok("it reads %s; the system does not say whether that is synchronised", reading)
	}
}

func (r *report) fileLimit() { r.judgeFiles(int64(lobby.MaxFiles())) }

func (r *report) judgeFiles(limit int64) {
	wanted := int64(r.MaxConnections) + lobby.ReservedFiles
	switch {
	case limit == lobby.Unlimited:
		r.skip("this system has no such limit")
	case limit < wanted:
		r.warn("raise the hard limit, with LimitNOFILE= in the unit or `ulimit -n`, or lower --max-connections",
			"the process may open %s files, and %s connections need %s", units.Count(limit), units.Count(r.MaxConnections), units.Count(wanted))
	default:
		r.ok("the process may open %s files, enough for %s connections", units.Count(limit), units.Count(r.MaxConnections))
	}
}

func (r *report) udpBuffers() { r.judgeBuffers(grantedBuffers(udpBufferBytes)) }

func (r *report) judgeBuffers(receive, send int64, err error) {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		r.skip("they are checked only on Linux")
	case err != nil:
		r.warn("allow the process UDP sockets, or its links will use TCP", "cannot open a UDP socket: %v", err)
	case min(receive, send) < udpBufferBytes:
		r.warn("run `sysctl -w net.core.rmem_max=7500000 net.core.wmem_max=7500000`, keep that in /etc/sysctl.d, and restart the node",
			"a socket gets %s to receive and %s to send, where QUIC asks for %s, so a fast link drops packets", units.Size(receive), units.Size(send), units.Size(udpBufferBytes))
	default:
		r.ok("a socket gets the %s each way that QUIC asks for", units.Size(udpBufferBytes))
	}
}

// ports binds each listener's address for a moment, and accepts nothing.
func (r *report) ports(l client.Listeners) {
	before := len(r.findings)
	for _, port := range [][3]string{{"--mqtt-tls", "tcp", l.MQTTTLS}, {"--mqtt", "tcp", l.MQTT}, {"--kafka-tls", "tcp", l.KafkaTLS}, {"--kafka", "tcp", l.Kafka}, {"--mesh", "udp", l.Mesh}, {"--mesh", "tcp", l.Mesh}, {"--api", "tcp", l.API}, {"--enrol", "tcp", l.Enrol}} {
		flag, network, address := port[0], port[1], port[2]
		if address == "" {
			continue
		}
		if err := tryBind(network, address); errors.Is(err, syscall.EACCES) {
			r.warn("the service needs CAP_NET_BIND_SERVICE, which the packaged unit grants; or give "+flag+" a port above 1023", "%v", err)
		} else if err != nil {
			r.fail("stop what has the port, or give "+flag+" another address, or off", "%v", err)
		}
	}
	if len(r.findings) == before {
		r.ok("every listener's address is free")
	}
}

func tryBind(network, address string) error {
	if network == "udp" {
		socket, err := net.ListenPacket(network, address)
		if err != nil {
			return err
		}
		return socket.Close()
	}
	l, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	return l.Close()
}
