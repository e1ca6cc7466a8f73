package datasets

import (
	"bytes"
	"errors"
	"fmt"
)

// splitState is where a rowSplitter stands between rows.
type splitState int

const (
	atStart splitState = iota
	inLines
	beforeItem
	afterItem
	afterArray
)

// rowSplitter finds where rows begin and end without parsing them. Nearly all of
// a dataset lies inside strings, which it crosses with IndexByte.
type rowSplitter struct {
	state         splitState
	offset        int64 // of the first byte not yet consumed
	line, rowLine int   // of that byte, and of the latest row's first

	// How far a row has been scanned, kept while more of it is read.
	scanned, depth int
	inString       bool
}

// split is a bufio.SplitFunc.
func (c *rowSplitter) split(data []byte, atEOF bool) (advance int, raw []byte, err error) {
	start, err := c.skipToRow(data)
	c.consume(data[:start])
	if err != nil {
		return 0, nil, err
	}
	rest := data[start:]
	if len(rest) == 0 {
		if atEOF && (c.state == beforeItem || c.state == afterItem) {
			return 0, nil, errors.New("the file ends before its array is closed; is it cut short?")
		}
		return start, nil, nil
	}
	end := c.rowEnd(rest)
	switch {
	case end == 0 && !atEOF:
		return start, nil, nil
	case end == 0:
		end = len(rest) // the parser will say what is missing
	}
	c.rowLine, c.scanned, c.depth, c.inString = c.line, 0, 0, false
	c.consume(rest[:end])
	if c.state == beforeItem {
		c.state = afterItem
	}
	return start + end, rest[:end], nil
}

func (c *rowSplitter) consume(data []byte) {
	c.offset += int64(len(data))
	c.line += bytes.Count(data, []byte("\n"))
}

// skipToRow returns the length of the spaces and punctuation before a row.
func (c *rowSplitter) skipToRow(data []byte) (int, error) {
	for i, b := range data {
		switch {
		case b == ' ' || b == '\n' || b == '\r' || b == '\t':
		case c.state == atStart && b == '[', c.state == afterItem && b == ',':
			c.state = beforeItem
		case (c.state == beforeItem || c.state == afterItem) && b == ']':
			c.state = afterArray
		case c.state == afterItem:
			return i, errors.New("not valid JSON: a comma or ] must follow the row before")
		case c.state == afterArray:
			return i, errors.New("more follows the array; a file is one array, or one object a line")
		case b != '{' && b != '[' && b != '"':
			return i, fmt.Errorf("not valid JSON: a row must be an object, and this begins with %q", data[i:i+1])
		default:
			if c.state == atStart {
				c.state = inLines
			}
			return i, nil
		}
	}
	return len(data), nil
}

// rowEnd returns the length of the row that data begins with, or 0 if it does
// not end in data.
func (c *rowSplitter) rowEnd(data []byte) int {
	for i := c.scanned; i < len(data); i++ {
		if c.inString {
			n := bytes.IndexByte(data[i:], '"')
			if n < 0 {
				break
			}
			i += n
			backslashes := 0
			for data[i-1-backslashes] == '\\' {
				backslashes++
			}
			c.inString = backslashes%2 == 1
		} else {
			switch data[i] {
			case '"':
				c.inString = true
			case '{', '[':
				c.depth++
			case '}', ']':
				c.depth--
			}
		}
		if c.depth == 0 && !c.inString {
			return i + 1
		}
	}
	c.scanned = len(data)
	return 0
}
