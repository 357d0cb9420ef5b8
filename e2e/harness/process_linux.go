package harness

import "syscall"

// diesWithTest keeps a test that panics or times out from leaving a proxy behind.
func diesWithTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
