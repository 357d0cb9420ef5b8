package login

import (
	"bytes"
	"context"
	"crypto/tls"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"
)

const (
	scramPlain = "SCRAM-SHA-256"
	scramBound = "SCRAM-SHA-256-PLUS"
)

var errChannelBinding = &Refusal{
	Code:    pgerrcode.InvalidAuthorizationSpecification,
	Message: "SCRAM channel binding cannot work, because the proxy and the server have different TLS certificates",
	Hint: "Connect with channel_binding=disable; or start the proxy with the server's own certificate and key, " +
		"with --terminate-scram, or with no TLS to the server (a Unix socket or --upstream-sslmode disable).",
}

// offerSASL relays the list of mechanisms. Channel binding ties SCRAM's proof
// to the certificate that the client sees, and the client's word on whether it
// can bind is part of the proof, so neither can be edited on the way.
func (e *exchange) offerSASL(ctx context.Context, m message) (message, error) {
	var offer pgproto3.AuthenticationSASL
	if err := offer.Decode(m.body()); err != nil {
		return nil, err
	}
	switch {
	case !slices.Contains(offer.AuthMechanisms, scramBound), e.client.canBindTo(e.Server):
		return e.relayChallenge(ctx, m, nil)
	case !e.client.encrypted():
		// libpq takes an offer of binding on a plaintext connection for an attack.
		offer.AuthMechanisms = slices.DeleteFunc(offer.AuthMechanisms, func(name string) bool { return name == scramBound })
		return e.relayChallenge(ctx, encode(&offer), nil)
	case e.policy.TerminateSCRAM:
		return e.terminateSCRAM(ctx)
	default:
		// Hiding the offer would not help: the server rejects a client that could
		// have bound. Left in, it lets us explain to every client that tries.
		return e.relayChallenge(ctx, m, refuseBinding)
	}
}

// refuseBinding passes only a first SCRAM message with the flag "n": the client does not bind.
func refuseBinding(answer message) error {
	var initial pgproto3.SASLInitialResponse
	if err := initial.Decode(answer.body()); err != nil {
		return &Refusal{Code: pgerrcode.ProtocolViolation, Message: "malformed SASL response"}
	}
	if initial.AuthMechanism == scramBound || initial.AuthMechanism == scramPlain && bytes.HasPrefix(initial.Data, []byte("y")) {
		return errChannelBinding
	}
	return nil
}

// terminateSCRAM takes the password from the client, inside TLS, and proves it
// to the server with the proxy's own channel binding. It returns the server's
// error, or the message that follows the server's verified signature.
func (e *exchange) terminateSCRAM(ctx context.Context) (message, error) {
	password, err := e.askPassword()
	if err != nil {
		return nil, err
	}
	conversation, mechanism, err := e.newConversation(password)
	if err != nil {
		return nil, err
	}
	first, err := conversation.Step("")
	if err != nil {
		return nil, err
	}
	var next pgproto3.Message = &pgproto3.SASLInitialResponse{AuthMechanism: mechanism, Data: []byte(first)}
	for _, want := range []uint32{pgproto3.AuthTypeSASLContinue, pgproto3.AuthTypeSASLFinal} {
		if _, err := e.Server.Write(encode(next)); err != nil {
			return nil, err
		}
		m, err := e.readServer(ctx)
		if err != nil || m.kind() == 'E' {
			return m, err
		}
		if got, _ := m.authType(); got != want {
			return nil, unprovenServer("It left out a step.")
		}
		answer, err := conversation.Step(string(m.body()[4:]))
		if err != nil {
			return nil, unprovenServer(err.Error())
		}
		next = &pgproto3.SASLResponse{Data: []byte(answer)}
	}
	return e.readServer(ctx)
}

func unprovenServer(detail string) *Refusal {
	return &Refusal{Code: pgerrcode.InvalidAuthorizationSpecification, Message: "the server did not prove that it knows the password", Detail: detail}
}

func (e *exchange) askPassword() (string, error) {
	if err := e.flush(encode(&pgproto3.AuthenticationCleartextPassword{})); err != nil {
		return "", err
	}
	answer, err := e.readAnswer()
	if err != nil {
		return "", err
	}
	var password pgproto3.PasswordMessage
	if err := password.Decode(answer.body()); err != nil {
		return "", &Refusal{Code: pgerrcode.ProtocolViolation, Message: "malformed password message"}
	}
	return password.Password, nil
}

func (e *exchange) newConversation(password string) (*scram.ClientConversation, string, error) {
	// The server takes the user from the start-up packet, and uses a password
	// that SASLprep refuses as it is.
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil {
		if client, err = scram.SHA256.NewClientUnprepped("", password, ""); err != nil {
			return nil, "", err
		}
	}
	client = client.WithMinIterations(1) // scram_iterations is the server's choice.
	if conn, ok := e.Server.(*tls.Conn); ok {
		state := conn.ConnectionState()
		// Some certificates, such as Ed25519 ones, define no binding.
		if binding, err := scram.NewTLSServerEndpointBinding(&state); err == nil {
			return client.NewConversationWithChannelBinding(binding), scramBound, nil
		}
	}
	return client.NewConversation(), scramPlain, nil
}
