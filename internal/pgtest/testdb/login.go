package testdb

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/xdg-go/scram"
)

// QuickenLogins stores the shared server's superuser password with one SCRAM
// iteration. Under the race detector the usual 4,096 are a good part of a suite
// that logs in thousands of times. Some drivers refuse so few.
func QuickenLogins(t testing.TB) {
	t.Helper()
	const salt = "pgsluice"
	server := Server(t)
	client, err := scram.SHA256.NewClient(server.User, server.Password, "")
	if err != nil {
		t.Fatal(err)
	}
	stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: salt, Iters: 1})
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	verifier := fmt.Sprintf("SCRAM-SHA-256$1:%s$%s:%s", encode([]byte(salt)), encode(stored.StoredKey), encode(stored.ServerKey))
	if err := server.Exec(t.Context(), "postgres", "ALTER ROLE "+server.User+" PASSWORD '"+verifier+"'"); err != nil {
		t.Fatal(err)
	}
}
