// SPDX-License-Identifier: MIT
// Stops itself beneath two known functions, on the thread that is traced.
package main

import (
	"runtime"
	"syscall"
)

func init() { runtime.LockOSThread() }

type shop struct{ sales int }

//go:noinline
func (s *shop) checkout() {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
	s.sales++
}

//go:noinline
func serve(s *shop) {
	s.checkout()
	s.checkout()
}

func main() { serve(&shop{}) }
