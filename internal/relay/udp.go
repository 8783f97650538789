package relay

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	// queuePackets is the link's capacity in each direction. Past it packets are lost, as on any link.
	queuePackets = 16 << 10
	bufferBytes  = 4 << 20
	maxPacket    = 2048
	// maxSenders is far more than a node that is restarted again and again will use.
	maxSenders = 256
)

type direction int

const (
	outward direction = iota // towards the target
	inward
)

type packet struct {
	data []byte
	via  *net.UDPConn
	to   netip.AddrPort
	due  time.Time
}

func listenUDP(port int) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return nil, err
	}
	_ = conn.SetReadBuffer(bufferBytes) // a smaller buffer only makes the link worse
	return conn, nil
}

func (r *Relay) loses(way direction) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.restored != nil || r.udpBlocked || r.loss > 0 && r.dice[way].Float64() < r.loss
}

// acceptUDP gives each sender a socket of its own towards the target, as a NAT would.
func (r *Relay) acceptUDP() {
	backs := map[netip.AddrPort]*net.UDPConn{}
	readPackets(r.udp, func(data []byte, sender netip.AddrPort) {
		if backs[sender] == nil && len(backs) < maxSenders {
			back, err := listenUDP(0)
			if err != nil {
				r.fail(err)
				return
			}
			backs[sender] = back
			r.workers.Go(func() {
				readPackets(back, func(data []byte, _ netip.AddrPort) { r.enqueue(data, r.udp, sender, inward) })
			})
		}
		if back := backs[sender]; back != nil {
			r.enqueue(data, back, r.target, outward)
		}
	})
	for _, back := range backs {
		r.fail(back.Close())
	}
}

// readPackets goes on until conn is closed. Any other error costs one packet, as a link may.
func readPackets(conn *net.UDPConn, take func([]byte, netip.AddrPort)) {
	for buf := make([]byte, maxPacket); ; {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			take(buf[:n], from)
		}
	}
}

func (r *Relay) enqueue(data []byte, via *net.UDPConn, to netip.AddrPort, way direction) {
	if r.loses(way) {
		return
	}
	select {
	case r.queue <- packet{slices.Clone(data), via, to, time.Now().Add(r.delay)}:
	default:
	}
}

func (r *Relay) deliver() {
	for {
		var p packet
		select {
		case p = <-r.queue:
		case <-r.ctx.Done():
		}
		if !sleepUntil(r.ctx, p.due) {
			return
		}
		// A packet that cannot be sent is lost, which the ends must cope with anyway.
		if n, err := p.via.WriteToUDPAddrPort(p.data, p.to); err == nil {
			r.bytes.Add(uint64(n))
		}
	}
}
