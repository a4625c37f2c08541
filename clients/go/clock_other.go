//go:build !linux && !darwin

package lockside

import "time"

var origin = time.Now()

func now() time.Duration { return time.Since(origin) }
