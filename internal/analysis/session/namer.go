package session

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/recent"
)

// A Namer finds the sessions that labels and ids name, and no links. It takes a small
// part of a Linker's time and memory. The zero value is ready to use.
type Namer struct {
	// By names a label whose value is the session, where an exchange has it.
	By string
	// spawned holds the session of each agent that has named a parent.
	spawned recent.Map[string, string]
}

// Name must be called in order of start. It returns "" if nothing names the session.
func (n *Namer) Name(x *capture.Exchange) (string, Evidence) {
	for _, label := range x.Labels {
		if label.Name == n.By && label.Value != "" {
			return labelled(x, label.Value)
		}
	}
	if x.Session != "" {
		return x.Session, Stored
	}
	tree, parent := idOf(x, capture.SessionID), idOf(x, capture.ParentID)
	own := cmp.Or(idOf(x, capture.AgentID), tree)
	if tree != "" && tree != own {
		return tree, ByID
	}
	if name, ok := n.spawned.Get(own); ok {
		return name, ByID
	}
	if parent == "" {
		return own, ByID
	}
	name, _ := n.spawned.Get(parent)
	if name = cmp.Or(name, parent); own != "" {
		n.spawned.Limit = remembered
		n.spawned.Put(own, name)
	}
	return name, ByID
}

// playMarks matches what a replay adds to a name for each copy, repeat and loop.
var playMarks = regexp.MustCompile(`([~+@][0-9]+)*$`)

// labelled returns the session that a label's value names. A replay's copies, repeats
// and loops all carry the original's labels, and yet each is a session of its own.
func labelled(x *capture.Exchange, value string) (string, Evidence) {
	if x.Origin == nil {
		return value, ByLabel
	}
	if marks, ok := strings.CutPrefix(x.Session, value); ok && marks == playMarks.FindString(marks) {
		return x.Session, Stored
	}
	if value += playMarks.FindString(x.Origin.ID); x.Origin.Loop > 0 {
		value += "@" + strconv.Itoa(x.Origin.Loop)
	}
	return value, ByLabel
}
