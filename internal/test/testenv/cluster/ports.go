package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports are below those that the system gives to outgoing connections, which could take one before its server does.
const firstPort, ports = 10000, 10000

var (
	firstTry = rand.Int64N(ports)
	tries    atomic.Int64
)

// FreePort returns a loopback port that nothing listens on, and that it has not returned lately.
func FreePort() (port int, err error) {
	for range 100 {
		port = int(firstPort + (firstTry+tries.Add(1))%ports)
		var probe net.Listener
		if probe, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			return port, probe.Close()
		}
	}
	return 0, err
}
