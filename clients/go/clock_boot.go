//go:build linux || darwin

package lockside

import (
	"time"

	"golang.org/x/sys/unix"
)

// now reads a clock that, unlike Go's own, goes on while the machine is suspended.
func now() time.Duration {
	var reading unix.Timespec
	if err := unix.ClockGettime(clockID, &reading); err != nil {
		panic("lockside: cannot read the clock: " + err.Error())
	}
	return time.Duration(reading.Nano())
}
