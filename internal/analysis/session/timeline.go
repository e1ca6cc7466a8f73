package session

import "time"

// A Timeline is a session that is laid out for drawing.
type Timeline struct {
	Name     string
	Requests int
	Lasted   time.Duration
	// Tree may hold only the first of the Requests.
	Tree []Node
}
