package login

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"pgsluice/internal/libpq"
)

const alpnProtocol = "postgresql"

// systemRoots, in place of a CA file, means the operating system's authorities.
const systemRoots = "system"

// ListenerTLS loads the certificate that clients are shown.
func ListenerTLS(certFile, keyFile string) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must be a matching pair of PEM files: %w", err)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate},
		MinVersion:   tls.VersionTLS12,
		NextProtos:   []string{alpnProtocol},
		// A resumed session would hide which certificate the client knows.
		SessionTicketsDisabled: true,
	}, nil
}

// UpstreamFiles names the PEM files for TLS to the server. Each may be empty.
type UpstreamFiles struct {
	CA        string
	Cert, Key string // the proxy's own client certificate
}

// LoadUpstream reads the files, if there are any. As in libpq, the chain is checked whenever
// there is a CA, and the host name only in verify-full. Unlike libpq it never gives
// up a CA for plaintext, which anyone on the path could bring about.
func LoadUpstream(address Address, mode string, files UpstreamFiles) (*Upstream, error) {
	switch {
	case libpq.Strength(mode) < 0:
		return nil, fmt.Errorf("--upstream-sslmode %q: want disable, allow, prefer, require, verify-ca or verify-full", mode)
	case files.CA != "" && mode == "disable":
		return nil, errors.New("--upstream-ca needs TLS, and --upstream-sslmode is disable")
	case files.CA != "" && (mode == "allow" || mode == "prefer"):
		mode = "verify-ca"
	}
	roots, err := loadRoots(mode, files.CA)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address.Target)
	config := &tls.Config{
		ServerName:         host,
		RootCAs:            roots,
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{alpnProtocol},
		InsecureSkipVerify: mode != "verify-full", // The weaker modes mean just that.
	}
	if roots != nil && mode != "verify-full" {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, roots)
		}
	}
	switch {
	case (files.Cert == "") != (files.Key == ""):
		return nil, errors.New("--upstream-cert and --upstream-key go together")
	case files.Cert != "" && (mode == "disable" || address.Network == "unix"):
		return nil, errors.New("--upstream-cert needs TLS: give --upstream as HOST:PORT, and an --upstream-sslmode other than disable")
	case files.Cert != "":
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("--upstream-cert and --upstream-key must be a matching pair of PEM files, with no passphrase: %w", err)
		}
		// As libpq does, show it even if the server does not list its issuer, so that the server says what is wrong.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	return NewUpstream(address, mode, config), nil
}

func loadRoots(mode, caFile string) (*x509.CertPool, error) {
	switch {
	case caFile == "" && (mode == "verify-ca" || mode == "verify-full"):
		return nil, fmt.Errorf("--upstream-sslmode %s needs --upstream-ca: a PEM file, or %q with verify-full", mode, systemRoots)
	case caFile == "":
		return nil, nil
	case caFile == systemRoots && mode != "verify-full":
		return nil, errors.New("--upstream-ca system needs --upstream-sslmode verify-full: anyone can get a certificate from a public authority")
	case caFile == systemRoots:
		return x509.SystemCertPool()
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("--upstream-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--upstream-ca: %s holds no PEM certificate", caFile)
	}
	return roots, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}
