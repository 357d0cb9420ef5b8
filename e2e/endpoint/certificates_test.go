package endpoint

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var (
	authority      = issue("test authority", nil)
	otherAuthority = issue("other authority", nil)
	serverIdentity = issue("server", authority)
	proxyIdentity  = issue("proxy", authority)
)

// identity is a certificate for 127.0.0.1, and not for the name localhost.
type identity struct {
	certificate     *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue makes an authority if signer is nil.
func issue(name string, signer *identity) *identity {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:    []string{"127.0.0.1"}, // Before 15, libpq ignores IPAddresses.
		IsCA:        signer == nil, BasicConstraintsValid: true,
	}
	if signer == nil {
		signer = &identity{certificate: template, key: key}
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	certificate, parseErr := x509.ParseCertificate(der)
	keyDER, marshalErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(keyErr, signErr, parseErr, marshalErr); err != nil {
		panic(err)
	}
	return &identity{
		certificate: certificate, key: key,
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}

func (id *identity) writeTo(t *testing.T, dir string) (certFile, keyFile string) {
	t.Helper()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	writeFile(t, certFile, id.certPEM)
	writeFile(t, keyFile, id.keyPEM)
	return certFile, keyFile
}

func (id *identity) certFile(t *testing.T) string {
	t.Helper()
	certFile, _ := id.writeTo(t, t.TempDir())
	return certFile
}

// flags makes a proxy show this certificate.
func (id *identity) flags(t *testing.T, more ...string) []string {
	t.Helper()
	certFile, keyFile := id.writeTo(t, t.TempDir())
	return append([]string{"--tls-cert", certFile, "--tls-key", keyFile}, more...)
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
