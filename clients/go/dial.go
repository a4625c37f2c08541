package lockside

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const (
	firstBackoff   = 20 * time.Millisecond
	longestBackoff = 250 * time.Millisecond
	// A fixed window saves the pings with which gRPC would size it.
	windowBytes = 4 << 20
)

func dial(config Config) (*grpc.ClientConn, error) {
	server := cmp.Or(config.Server, "127.0.0.1:7470")
	network, address, authority, transport := "tcp", server, server, insecure.NewCredentials()
	if path := socketPath(server); path != "" {
		network, address, authority = "unix", path, "localhost"
	} else if !isHostAndPort(server) {
		return nil, invalid("the server's address must be HOST:PORT or unix:PATH, not %q", server)
	} else if config.TLS != nil {
		transport, authority = credentials.NewTLS(config.TLS), cmp.Or(config.TLS.ServerName, server)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithAuthority(authority),
		// Each attempt looks the name up again, where gRPC's resolver would keep an address for 30 s.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}),
		// The default back-off grows to two minutes, which outlasts a lease.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstBackoff, Multiplier: 2, Jitter: 0.2, MaxDelay: longestBackoff},
			MinConnectTimeout: 5 * time.Second,
		}),
		// Finds a dead connection during a long wait. gRPC allows no shorter time.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
	}
	if config.Token != "" {
		if strings.ContainsFunc(config.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, invalid("the token must be one line of printable ASCII")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(config.Token)))
	}
	conn, err := grpc.NewClient("passthrough:///lockside", options...)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return conn, nil
}

// socketPath is empty unless the address is unix:PATH or unix://PATH.
func socketPath(address string) string {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		return ""
	}
	return strings.TrimPrefix(path, "//")
}

func isHostAndPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && number > 0 && host != "" && !strings.ContainsAny(host, "/@ \t\r\n")
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// A Unix socket and loopback need no TLS.
func (bearer) RequireTransportSecurity() bool { return false }

// sleep tells whether all of the time passed before ctx ended.
func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
		return true
	case <-ctx.Done():
		return false
	}
}
