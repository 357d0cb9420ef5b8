package endpoint

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgsluice/internal/pgtest/testdb"
)

// remoteHost is, to "run", another machine.
const remoteHost = "127.0.0.5"

// forward makes a server answer at a second address.
func forward(t *testing.T, network, address, to string) net.Addr {
	t.Helper()
	listener := must(net.Listen(network, address))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", to); err == nil {
				go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
				go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
			}
		}
	}()
	return listener.Addr()
}

// directly is the same script without "pgsluice run".
func directly(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	direct := exec.CommandContext(patient(t), "sh", cmd.Args[len(cmd.Args)-2:]...)
	direct.Env = cmd.Env
	return direct
}

// The secure server plays the remote one, on the port that the shared server has on localhost.
// The two passwords differ, so a login also shows that the right one was sent.
func TestRunReachesTheServerThatTheCommandWould(t *testing.T) {
	needRoot(t)
	t.Parallel()
	if !inOwnNetwork(t) { // There nothing else listens.
		return
	}
	remote, local := secureServer(t), testdb.Server(t)
	port, other := strconv.Itoa(local.Port), strconv.Itoa(remote.Port)
	forward(t, "tcp", remoteHost+":"+port, remote.Addr())
	sockets := daemonDir(t, nil)
	forward(t, "unix", sockets+"/.s.PGSQL."+port, remote.Addr())
	forward(t, "unix", sockets+"/.s.PGSQL."+other, remote.Addr())
	passfile := t.TempDir() + "/pgpass"
	writeFile(t, passfile, fmt.Appendf(nil, "%s:*:*:*:%s\n%s:*:*:*:%[2]s\nlocalhost:*:*:*:%[4]s\n", remoteHost, password, sockets, local.Password))
	toLocal := "-h localhost -U " + local.User

	check := func(host, flags, arguments string) {
		t.Helper()
		cmd := runScript(t, "psql -XAtwc 'SHOW port' "+arguments, "PGHOST="+host, "PGPORT="+port, "PGUSER=by_scram", "PGPASSFILE="+passfile)
		want, _ := finish(t, directly(t, cmd))
		cmd.Args = slices.Insert(cmd.Args, 2, strings.Fields(flags)...)
		got, stderr := finish(t, cmd)
		if want == "" || got != want {
			t.Errorf("PGHOST=%s run %s psql %s: reached %q, and directly %q:\n%s", host, flags, arguments, got, want, stderr)
		}
	}
	for _, arguments := range []string{"", "-p " + port, toLocal} {
		check(remoteHost, "", arguments)
		check(remoteHost, "--socket", arguments)
		check(sockets, "", arguments)
	}
	check(sockets, "", "-U by_trust -p "+other)

	host, _ := finish(t, runScript(t, "echo $PGHOST", "PGHOST="+remoteHost, "PGPORT="+port))
	wantText(t, host, "127.")

	// A local server on every address, with a port that the remote machine might have too.
	for _, network := range []string{"tcp4", "tcp"} {
		t.Run(network, func(t *testing.T) {
			_, shared, _ := net.SplitHostPort(forward(t, network, ":0", local.Addr()).String())
			_, stderr := finish(t, runScript(t, "psql -Xwc SELECT -p $N", "PGHOST="+remoteHost, "PGPORT="+port, "N="+shared))
			wantText(t, stderr, "No such file", "name both or neither")
			check(remoteHost, "", "")
		})
	}
}

func TestRunGivesNoLessTLSThanAScriptAsksFor(t *testing.T) {
	t.Parallel()
	server := secureServer(t)
	ca := authority.certFile(t)
	_, port, _ := net.SplitHostPort(forward(t, "tcp", remoteHost+":0", server.Addr()).String())
	files := t.TempDir()
	if err := os.Symlink(server.Program("psql"), files+"/loader"); err != nil {
		t.Fatal(err)
	}
	writeFile(t, files+"/services", []byte("[strict]\nsslmode=verify-full\n"))
	const query = " -XAtwc 'SELECT 1'"
	wrongCA := otherAuthority.certFile(t)
	inVariables := "PGSSLMODE=verify-full PGSSLROOTCERT=" + wrongCA + " psql" + query
	inArguments := "psql" + query + " 'sslmode=verify-full sslrootcert=" + wrongCA + "'"
	inCode := `printf '%s\n' "\\connect -reuse-previous=on 'sslmode=verify-full sslrootcert=$CA'" 'SELECT 1' | ` + files + "/loader -XAtwq"
	remote := "PGHOST=" + remoteHost + " PGPORT=" + port
	verifyCA := remote + " PGSSLMODE=verify-ca PGSSLROOTCERT=" + ca
	for _, c := range []struct{ env, flags, script, refusal string }{
		{"", "", inVariables, "server does not support SSL"},
		{"", "", inCode, "server does not support SSL"},
		{"PGSSLMODE=require", "", inVariables, "certificate verify failed"},
		{"PGSSLMODE=require", "", inCode, "certificate verify failed"},
		{"PGSSLMODE=require DATABASE_URL=postgres://" + server.Addr(), "", inVariables + ` "$DATABASE_URL"`, "certificate verify failed"},
		{"DATABASE_URL=postgres://" + server.Addr() + "?sslmode=require", "", "PGSSLROOTCERT=$CA psql" + query + ` "$DATABASE_URL"`, "certificate verify failed"},
		{"", "--socket", inVariables, "set PGSSLMODE=verify-full"},
		{"", "--socket", inArguments, "set PGSSLMODE=verify-full"},
		{"PGSSLMODE=verify-full PGSSLROOTCERT=" + ca, "", inVariables, "files that the proxy does not have"},
		{"PGSERVICEFILE=" + files + "/services", "--socket", "psql" + query + " service=strict", "service names no host"},
		{verifyCA, "", inCode, "TLS settings of the program would be ignored"},
		{verifyCA, "", strings.Replace(inCode, files+"/loader", "psql", 1), `TLS settings of \connect would be ignored`},
		{verifyCA, "", `printf '%s\n' "\\connect 'sslmode=verify-full sslrootcert=$CA'" 'SELECT 1' | psql -XAtwq -h 127.0.0.1 -p ` + strconv.Itoa(server.Port), `TLS settings of \connect would be ignored`},
		{verifyCA, "--socket", `psql -q -c '\connect postgres'` + query, ""},
		{verifyCA + " PGUSER=by_scram", "", "echo '" + password + "' | psql -XAtc 'SELECT 1'", ""},
		{verifyCA, "", "psql" + query, ""},
		{verifyCA, "--socket", files + "/loader" + query, ""},
	} {
		cmd := runScript(t, c.script, append(strings.Fields(c.env), "CA="+wrongCA)...)
		want, _ := finish(t, directly(t, cmd))
		cmd.Args = slices.Insert(cmd.Args, 2, strings.Fields(c.flags)...)
		if got, stderr := finish(t, cmd); got != want || (got == "1") != (c.refusal == "") || !strings.Contains(stderr, c.refusal) {
			t.Errorf("%+v: got %q, and directly %q:\n%s", c, got, want, stderr)
		}
	}
}
