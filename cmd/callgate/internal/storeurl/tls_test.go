package storeurl

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"flag"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate/internal/test/redistest"
)

var withTLS = flag.Bool("tls", false, "run the test that needs a redis-server with TLS, and roots from SSL_CERT_FILE")

// startWithTLS runs a server with a new certificate, and returns its URL and the certificate's file.
func startWithTLS(t *testing.T) (url, certificate string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = rand.Text()
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	file, port := filepath.Join(t.TempDir(), "redis.pem"), redistest.FreePorts(t, 1)[0]
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	redistest.Start(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	return "rediss://127.0.0.1:" + port, file
}

func TestTLS(t *testing.T) {
	if !*withTLS {
		t.Skip("it changes the roots of the whole process; run .ci/slow redis")
	}
	trusted, certificate := startWithTLS(t)
	t.Setenv("SSL_CERT_FILE", certificate)
	wantKept(t, trusted)

	stranger, _ := startWithTLS(t)
	if _, _, err := Open(t.Context(), stranger); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("a server with an unknown certificate got %v", err)
	}
}
