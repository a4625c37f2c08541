//go:build !unix

package lockside

func inodeOf(string) (uint64, error) {
	return 0, invalid("ReleaseOnExit needs a Unix socket on Linux")
}
