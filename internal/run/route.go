package run

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"pgsluice/internal/libpq"
)

// endpoint is where a proxy listens. The host may be a socket's directory.
type endpoint struct{ host, port string }

func (e endpoint) isSocket() bool { return strings.HasPrefix(e.host, "/") }

func (e endpoint) String() string {
	if e.isSocket() {
		return e.host + ":" + e.port
	}
	return net.JoinHostPort(e.host, e.port)
}

// endpointOf takes HOST:PORT or the path of a socket.
func endpointOf(address string) endpoint {
	if strings.HasPrefix(address, "/") {
		return endpoint{filepath.Dir(address), strings.TrimPrefix(filepath.Ext(address), ".")}
	}
	host, port, _ := net.SplitHostPort(address)
	return endpoint{host, port}
}

// route is one proxy.
type route struct {
	listen endpoint
	pem    string // a file with its own certificate and key, or empty
	to     libpq.Settings
}

func isLocal(s libpq.Settings) bool {
	return s.OnSocket() || s.Host() == "localhost" || s.Host() == "127.0.0.1" || s.Host() == "::1"
}

// checkServer refuses what only a direct connection can honour.
func checkServer(s libpq.Settings) error {
	switch port, err := strconv.ParseUint(s.Port(), 10, 16); {
	case s.SeveralHosts():
		return errors.New("there are several hosts; choose one with --upstream")
	case err != nil || port == 0:
		return errors.New("the port is not a number from 1 to 65535")
	case s["channel_binding"] == "require":
		return errors.New("channel_binding=require forbids a proxy by design; use sslmode=verify-full in its place, which also proves who the server is")
	case s["sslcertmode"] == "require":
		return libpq.CannotHonour("sslcertmode=require")
	case s.OnSocket() || s.SSLMode() == "disable":
	case strings.EqualFold(s["ssl_min_protocol_version"], "TLSv1.3"):
		return libpq.CannotHonour("ssl_min_protocol_version=TLSv1.3")
	case s.SSLMode() == "verify-full" && s["hostaddr"] != "" && s["hostaddr"] != s["host"]:
		return libpq.CannotHonour("hostaddr with sslmode=verify-full")
	}
	return s.Check()
}

// open starts a proxy for a command whose driver goes by the seen settings.
//
// TCP is preferred: a command that wants more TLS than the environment then
// fails by itself, where on a socket libpq would drop the wish. A command that
// inherits the address may replace only its host or only its port, so one half
// stays as it was and the other leads to no server but the right one.
func (r *redirection) open(to, seen libpq.Settings, inherits bool) (_ endpoint, err error) {
	if err := checkServer(to); err != nil {
		return endpoint{}, err
	}
	port, _, _ := strings.Cut(seen.Port(), ",")
	way := route{listen: endpoint{"127.0.0.1", "0"}, to: to}
	socket := !r.tcp || to.OnSocket() && r.upstream == nil
	if to.Host() == "::1" {
		way.listen.host = "::1"
	} else if !isLocal(to) {
		way.listen.host = privateLoopback()
		if inherits {
			way.listen.port, socket = port, socket || shadowed(way.listen.host, port)
		}
	}
	if socket || needsSocket(seen) {
		way.listen, err = r.socket(to, port)
	} else if seen.DemandsTLS() {
		way.pem, err = r.certificate()
	}
	if err != nil {
		return endpoint{}, err
	}
	return r.start(way)
}

// needsSocket reports settings that rule a port out: our own certificate passes no check, and a login under it uses no SCRAM.
func needsSocket(s libpq.Settings) bool {
	return s.DemandsTLS() && (s.SSLMode() != "require" || s.RootCert()+s["require_auth"] != "")
}

// privateLoopback is an address of our own, on which the server's port is free.
func privateLoopback() string {
	var random [3]byte
	_, _ = rand.Read(random[:])
	return net.IPv4(127, random[0]&0x7f|1, random[1], random[2]|1).String()
}

// tcpSockets is Linux's table of them.
func tcpSockets() string {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6")
	return string(v4) + string(v6)
}

var listening = regexp.MustCompile(`:([0-9A-F]{4}) [0:]+ 0A `)

// shadowed reports a program that listens on every address, and may be a server. With our
// host and its port, a command would reach that in place of the remote one.
func shadowed(host, port string) bool {
	ports := []string{port}
	for _, match := range listening.FindAllStringSubmatch(tcpSockets(), -1) {
		if n, _ := strconv.ParseUint(match[1], 16, 16); n >= 1024 { // No server runs as root.
			ports = append(ports, strconv.FormatUint(n, 10))
		}
	}
	for i, port := range ports {
		if listener, err := net.Listen("tcp", net.JoinHostPort(host, port)); err == nil {
			_ = listener.Close()
		} else if i == 0 || errors.Is(err, syscall.EADDRINUSE) {
			return true
		}
	}
	return false
}

// socket makes a directory for the proxy. The server's neighbours keep their ports in it.
func (r *redirection) socket(to libpq.Settings, port string) (endpoint, error) {
	if to["hostaddr"] != "" {
		return endpoint{}, libpq.CannotHonour("hostaddr where the command gets a Unix socket")
	}
	if err := r.makeDir(); err != nil {
		return endpoint{}, err
	}
	dir, err := os.MkdirTemp(r.dir, "")
	if err == nil && to.OnSocket() {
		neighbours, _ := filepath.Glob(filepath.Join(to.Host(), ".s.PGSQL.*[0-9]"))
		for _, path := range neighbours {
			if endpointOf(path).port != port {
				err = errors.Join(err, os.Symlink(path, filepath.Join(dir, filepath.Base(path))))
			}
		}
	}
	return endpoint{dir, port}, err
}

// certificate is enough for sslmode=require, and for nothing stronger.
func (r *redirection) certificate() (string, error) {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "pgsluice run"}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(keyErr, certErr, privateErr); err != nil {
		return "", fmt.Errorf("making a certificate: %w", err)
	}
	return r.write("proxy.pem", append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...))
}
