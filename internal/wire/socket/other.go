//go:build !linux

package socket

import (
	"net"
	"time"
)

func native(c net.Conn) transport { return &portable{Conn: c} }

// A Loop reads many connections on one goroutine. Only Linux has one.
type Loop struct{}

// NewLoop returns a Loop that declines every connection.
func NewLoop(time.Duration) (*Loop, error) { return &Loop{}, nil }

// Serve returns at once, which leaves the reading to the caller.
func (*Loop) Serve(*Conn, func([]byte, Stamp) bool) error { return nil }

// Close does nothing.
func (*Loop) Close() {}
