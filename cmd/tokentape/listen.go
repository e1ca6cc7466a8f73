package main

import (
	"errors"
	"fmt"
	"net"
)

// listen opens the address that a flag gave.
func listen(flag, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if _, malformed := errors.AsType[*net.AddrError](err); malformed {
		return nil, fmt.Errorf("%s: %w; want HOST:PORT such as 127.0.0.1:8080, or :8080 for every interface", flag, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w; name another address with %[1]s", flag, err)
	}
	return l, nil
}
