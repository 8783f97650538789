package est

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/lobby"
	"weir/internal/registry"
)

func TestCACertsNeedsNoLoginWithOrWithoutALabel_RFC7030_4_1(t *testing.T) {
	r := newRig(t)
	for _, label := range []string{"", "routers/"} {
		got := r.wants(http.StatusOK, call{operation: label + "cacerts"})
		if all := r.certificates("ca", got.body); len(all) != 1 || !bytes.Equal(all[0].Raw, r.authority.Root()) {
			t.Errorf("it has %d certificates, or not the authority's", len(all))
		}
		if got.header.Get("Content-Type") != "application/pkcs7-mime" || got.header.Get("Content-Transfer-Encoding") != "base64" {
			t.Errorf("the header is %v", got.header)
		}
		r.wants(http.StatusNoContent, call{operation: label + "csrattrs"})
	}
	for _, other := range []string{"", "serverkeygen", "fullcmc", "a/b/cacerts"} {
		r.wants(http.StatusNotFound, call{operation: other})
	}
	r.wants(http.StatusMethodNotAllowed, call{operation: "simpleenroll"})
}

func TestCACertsIsEnoughToTrustAnOperatorsServerCertificate_RFC7030_4_1_3(t *testing.T) {
	r := newRig(t)
	r.run(nil, "openssl req -x509 -nodes -newkey "+p256+" -keyout own.key -out own.crt -subj /CN=own -addext subjectAltName=IP:127.0.0.1")
	stop, err := r.authority.UseCertificate(filepath.Join(r.dir, "own.crt"), filepath.Join(r.dir, "own.key"), quiet)
	must(t, err)
	defer stop()
	r.certificates("trusted", r.wants(http.StatusOK, call{operation: "cacerts"}).body)
	r.certificates("r1", r.curl("simpleenroll", r.request("r1", p256), "--cacert trusted.crt --user r1:"+r.add("", "r1")))
	r.run(nil, "openssl verify -CAfile trusted.crt r1.crt")
}

func TestCurlEnrolsAndRenewsWithEachKindOfKey_RFC7030_4_2(t *testing.T) {
	r := newRig(t)
	must(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
	for _, c := range []struct{ tenant, name, key, label, flags string }{
		{"default", "r1", p256, "", "--anyauth"}, // It sends no login until it is challenged.
		{"acme", "r1", "rsa:2048", "routers/", "--tls-max 1.2"},
		{"default", "00:1a:2b:3c:4d:5e", "ed25519", "", "--http1.0"},
	} {
		login := fmt.Sprintf(" --user %s:%s", auth.Username(c.tenant, c.name), r.add(c.tenant, c.name))
		first := r.certificates("first", r.curl(c.label+"simpleenroll", r.request("first", c.key), c.flags+login))
		r.run(nil, "openssl verify -x509_strict -purpose sslclient -CAfile ca.pem first.crt")
		if len(first) != 1 || first[0].Subject.CommonName != c.name || !r.logsIn(first) {
			t.Fatalf("%s was given %d certificates, or cannot log in", c.name, len(first))
		}
		next := r.certificates("next", r.curl(c.label+"simplereenroll", r.request("next", c.key), c.flags+" --cert first.crt --key first.key"))
		if !bytes.Equal(next[0].RawSubject, first[0].RawSubject) || !r.logsIn(next) || r.logsIn(first) {
			t.Errorf("the renewal for %v has not taken the place of %v", next[0].Subject, first[0].Subject)
		}
		for i, o := range r.outcomes()[len(r.outcomes())-2:] {
			if o.Action != []string{"device.enrol", "device.renew"}[i] || o.Tenant != c.tenant || o.Device != c.name || o.CredentialID == "" || o.Err != nil {
				t.Errorf("noted %+v", o)
			}
		}
	}
}

// Both are what strongSwan's client needs.
func TestAnswerIsOneLineInOneRecord(t *testing.T) {
	r := newRig(t)
	conn, err := tls.Dial("tcp", r.address, r.clientTLS())
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	must(t, r.prepare(call{operation: "cacerts"}).Write(conn))
	record := make([]byte, 16<<10)
	n, err := conn.Read(record)
	must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(record[:n])), nil)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	if must(t, errors.Join(err, response.Body.Close())); bytes.ContainsAny(body, "\r\n") {
		t.Errorf("the answer is %q", body)
	}
}

func TestBodyIsBase64WhateverItsHeaderAndWhiteSpace_RFC8951_3(t *testing.T) {
	r := newRig(t)
	code, csr := r.add("", "r1"), r.request("r1", p256)
	for encoding, space := range map[string]string{"base64": "\r\n", "binary": "\n", "8bit": " \t", "": ""} {
		body := string(bytes.Join(slices.Collect(slices.Chunk([]byte(csr), 61)), []byte(space))) + space
		got := r.wants(http.StatusOK, call{operation: "simpleenroll", body: body, user: "r1", code: code, header: http.Header{
			"Content-Transfer-Encoding": {encoding}, "Content-Type": {"Application/PKCS10; name=r1.p10"},
		}})
		if got.header.Get("Content-Type") != "application/pkcs7-mime; smime-type=certs-only" || !r.logsIn(r.certificates("r1", got.body)) {
			t.Errorf("with %q the answer has %v, or its certificate is no good", encoding, got.header)
		}
	}
}

func TestBadRequestIsExplainedAndDoesNotSpendTheCode_RFC7030_4_2_3(t *testing.T) {
	r := newRig(t)
	good := call{operation: "simpleenroll", body: r.request("r1", p256), user: "r1", code: r.add("", "r1")}
	der, err := base64.StdEncoding.DecodeString(good.body)
	must(t, err)
	for _, bad := range []struct {
		body, contentType, words string
		status                   int
	}{
		{good.body, "text/plain", "application/pkcs10", http.StatusUnsupportedMediaType},
		{string(der), "", "not base64", http.StatusBadRequest},
		{string(r.run(der, "openssl req -inform DER")), "", "BEGIN and END", http.StatusBadRequest},
		{good.body[:100], "", "PKCS #10", http.StatusBadRequest},
		{base64.StdEncoding.EncodeToString(bytes.Replace(der, []byte("anything"), []byte("tampered"), 1)), "", "verification", http.StatusBadRequest},
		{r.request("weak", "rsa:1024"), "", "1024 bits", http.StatusBadRequest},
		{strings.Repeat("A", maxBodyBytes+1), "", "16384", http.StatusRequestEntityTooLarge},
	} {
		c := good
		if c.body = bad.body; bad.contentType != "" {
			c.header = http.Header{"Content-Type": {bad.contentType}}
		}
		if got := r.wants(bad.status, c); !bytes.Contains(got.body, []byte(bad.words)) || !strings.HasPrefix(got.header.Get("Content-Type"), "text/plain") {
			t.Errorf("got %q, want plain text with %q", got.body, bad.words)
		}
	}
	r.storage.full.Store(true)
	r.wants(http.StatusServiceUnavailable, good)
	r.storage.full.Store(false)
	r.wants(http.StatusOK, good)
}

func TestEveryBadLoginGetsTheSameChallenge_RFC7030_3_2_3(t *testing.T) {
	r := newRig(t)
	spent, code, csr := r.add("", "spent"), r.add("", "r1"), r.request("r1", p256)
	r.wants(http.StatusOK, call{operation: "simpleenroll", body: r.request("spent", p256), user: "spent", code: spent})
	plain := r.wants(http.StatusUnauthorized, call{operation: "simpleenroll", body: csr})
	for _, login := range [][2]string{{"r1", "guess"}, {"r1", ""}, {"r1", spent}, {"spent", spent}, {"nobody", code}, {"acme/r1", code}, {code, "r1"}} {
		got := r.wants(http.StatusUnauthorized, call{operation: "simpleenroll", body: csr, user: login[0], code: login[1]})
		if !bytes.Equal(got.body, plain.body) || !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic realm=") {
			t.Errorf("%q was told %q with %v", login[0], got.body, got.header)
		}
	}
	if noted := fmt.Sprint(r.outcomes()); len(r.outcomes()) != 8 || strings.Contains(noted, code) || strings.Contains(noted, spent) {
		t.Errorf("noted %s", noted)
	}
}

func TestOnlyALiveCertificateRenewsAndNotTooOften_RFC7030_4_2_2(t *testing.T) {
	r := newRig(t)
	csr := r.request("next", p256)
	for _, name := range []string{"r1", "r2"} {
		r.certificates(name, r.wants(http.StatusOK, call{operation: "simpleenroll", body: r.request(name, p256), user: name, code: r.add("", name)}).body)
	}
	r.run(nil, "openssl req -x509 -nodes -newkey "+p256+" -keyout namesake.key -out namesake.crt -subj /CN=r1")
	r.wants(http.StatusForbidden, call{operation: "simplereenroll", body: csr})
	for range renewalBurst {
		// A stranger's failures do not use up the device's renewals.
		r.wants(http.StatusForbidden, call{operation: "simplereenroll", body: csr, pair: "namesake"})
		r.wants(http.StatusOK, call{operation: "simplereenroll", body: csr, pair: "r1"})
	}
	if got := r.wants(http.StatusTooManyRequests, call{operation: "simplereenroll", body: csr, pair: "r1"}); got.header.Get("Retry-After") != "3600" {
		t.Errorf("the header is %v", got.header)
	}
	r.wants(http.StatusOK, call{operation: "simplereenroll", body: csr, pair: "r2"})
	_, err := r.registry.RevokeDevice(registry.DeviceName{Name: "r2"})
	must(t, err)
	r.wants(http.StatusForbidden, call{operation: "simplereenroll", body: csr, pair: "r2"})
}

func TestRequestThatIsBoundToAConnectionWorksOnlyThere_RFC7030_3_5(t *testing.T) {
	r := newRig(t)
	dial := func() *tls.Conn {
		config := r.clientTLS()
		config.MaxVersion = tls.VersionTLS12
		conn, err := tls.Dial("tcp", r.address, config)
		must(t, err)
		t.Cleanup(func() { must(t, conn.Close()) })
		return conn
	}
	requestWith := func(challenge string) string {
		r.save("req.cnf", []byte("[req]\nprompt=no\ndistinguished_name=dn\nattributes=attrs\n[dn]\nCN=box\n[attrs]\nchallengePassword="+challenge+"\n"))
		return base64.StdEncoding.EncodeToString(r.run(nil, "openssl req -new -nodes -outform DER -config req.cnf -keyout r1.key -newkey "+p256))
	}
	own, other := dial(), dial()
	bound := requestWith(base64.StdEncoding.EncodeToString(own.ConnectionState().TLSUnique))
	code := r.add("", "r1")
	for _, c := range []struct {
		conn *tls.Conn
		call call
		want int
	}{
		{other, call{body: bound, user: "r1", code: code}, http.StatusBadRequest},
		{own, call{body: bound, user: "r1", code: code}, http.StatusOK},
		{dial(), call{body: requestWith("a password"), user: "r2", code: r.add("", "r2")}, http.StatusOK},
	} {
		c.call.operation = "simpleenroll"
		must(t, r.prepare(c.call).Write(c.conn))
		response, err := http.ReadResponse(bufio.NewReader(c.conn), nil)
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != c.want {
			t.Errorf("%s got %s, want %d", c.call.user, response.Status, c.want)
		}
	}
}

// pipes is a listener that works on synctest's time.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

// overPipes serves on synctest's time, and gives test a way to connect.
func (r *rig) overPipes(t *testing.T, test func(t *testing.T, dial func() net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		listener := make(pipes)
		defer close(listener)
		go func() {
			if err := http.Serve(listener, r.handler); !errors.Is(err, net.ErrClosed) {
				t.Error(err)
			}
		}()
		test(t, func() net.Conn {
			client, server := net.Pipe()
			t.Cleanup(func() { must(t, client.Close()) })
			listener <- server
			return client
		})
	})
}

func TestBodyThatNeverComesEndsTheConnectionAfter30Seconds(t *testing.T) {
	newRig(t).overPipes(t, func(t *testing.T, dial func() net.Conn) {
		for _, start := range []string{"POST " + root + "simpleenroll", "POST " + root + "simplereenroll", "GET " + root + "cacerts", "POST /"} {
			conn, began := dial(), time.Now()
			must(t, conn.SetDeadline(began.Add(31*time.Second)))
			_, err := io.WriteString(conn, start+" HTTP/1.1\r\nHost: hub\r\nContent-Length: 100\r\n\r\n")
			must(t, err)
			if _, err := io.ReadAll(conn); err != nil || time.Since(began) != 30*time.Second {
				t.Errorf("%s: %v after %v", start, err, time.Since(began))
			}
		}
	})
}

// wantsOver sends a call's head, and after a pause its body.
func (r *rig) wantsOver(t *testing.T, conn net.Conn, status int, c call, pause time.Duration) {
	t.Helper()
	var whole bytes.Buffer
	must(t, r.prepare(c).Write(&whole))
	go func() {
		// The answer shows whether these were read.
		_, _ = conn.Write(whole.Next(whole.Len() - len(c.body)))
		time.Sleep(pause)
		_, _ = conn.Write(whole.Bytes())
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	if must(t, response.Body.Close()); response.StatusCode != status {
		t.Fatalf("got %s, want %d", response.Status, status)
	}
}

func TestRequestMustArriveWithin30Seconds(t *testing.T) {
	r := newRig(t)
	enrol := call{operation: "simpleenroll", body: r.request("r1", p256), user: "r1", code: r.add("", "r1")}
	r.overPipes(t, func(t *testing.T, dial func() net.Conn) {
		defer time.Sleep(time.Minute) // for the late body
		r.wantsOver(t, dial(), http.StatusOK, enrol, 30*time.Second-time.Millisecond)
		r.wantsOver(t, dial(), http.StatusBadRequest, enrol, 30*time.Second+time.Millisecond)
	})
}

func TestFailuresFromOneAddressAreSlowedToOneASecond(t *testing.T) {
	r := newRig(t)
	code, csr := r.add("", "r1"), r.request("r1", p256)
	r.overPipes(t, func(t *testing.T, dial func() net.Conn) {
		wants := func(status int, code string) {
			t.Helper()
			r.wantsOver(t, dial(), status, call{operation: "simpleenroll", body: csr, user: "r1", code: code}, 0)
		}
		for range 30 {
			wants(http.StatusUnauthorized, "guess")
		}
		time.Sleep(time.Second - time.Millisecond)
		wants(http.StatusTooManyRequests, code)
		time.Sleep(2 * time.Millisecond)
		wants(http.StatusUnauthorized, "guess")
		wants(http.StatusTooManyRequests, code)
		time.Sleep(time.Second)
		wants(http.StatusOK, code)
	})
}

func TestRenewalsOfOneDeviceAreSlowedToOneAnHour(t *testing.T) {
	r := newRig(t)
	enrolled := r.wants(http.StatusOK, call{operation: "simpleenroll", body: r.request("r1", p256), user: "r1", code: r.add("", "r1")})
	state, plain := &tls.ConnectionState{PeerCertificates: r.certificates("r1", enrolled.body)}, r.handler
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.TLS = state
		plain.ServeHTTP(w, request)
	})
	renew := call{operation: "simplereenroll", body: r.request("next", p256)}
	r.overPipes(t, func(t *testing.T, dial func() net.Conn) {
		for range 10 {
			r.wantsOver(t, dial(), http.StatusOK, renew, 0)
		}
		time.Sleep(time.Hour - time.Millisecond)
		r.wantsOver(t, dial(), http.StatusTooManyRequests, renew, 0)
		time.Sleep(2 * time.Millisecond)
		r.wantsOver(t, dial(), http.StatusOK, renew, 0)
		r.wantsOver(t, dial(), http.StatusTooManyRequests, renew, 0)
	})
}

func TestLimiterIsBoundedAndCountsAnIPv6NetworkAsOne(t *testing.T) {
	l := newLimiter(time.Hour, 1)
	for i := range 2 * maxLimited {
		l.charge(fmt.Sprint(i))
	}
	if len(l.budgets) > maxLimited {
		t.Errorf("it keeps %d budgets", len(l.budgets))
	}
	l = newLimiter(time.Hour, 1)
	l.charge(lobby.Source("[2001:db8::1]:1"))
	l.charge(lobby.Source("[::ffff:192.0.2.1]:1"))
	for address, want := range map[string]bool{"[2001:db8::2]:2": false, "[2001:db8:0:1::1]:1": true, "192.0.2.1:2": false, "192.0.2.2:1": true} {
		if l.allows(lobby.Source(address)) != want {
			t.Errorf("%s is allowed: want %v", address, want)
		}
	}
}

func TestRequestIsTakenUpTo16KiB(t *testing.T) {
	r := newRig(t)
	csr, code := r.request("r1", p256), r.add("", "r1")
	for size, status := range map[int]int{16 << 10: http.StatusOK, 16<<10 + 1: http.StatusRequestEntityTooLarge, 128 << 10: http.StatusRequestEntityTooLarge} {
		r.wants(status, call{operation: "simpleenroll", body: csr + strings.Repeat("\n", size-len(csr)), user: "r1", code: code})
	}
}
