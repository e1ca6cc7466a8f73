package wer

import (
	"bytes"
	"cmp"
	"math/big"
	"strconv"
	"strings"
)

// A numeral is a number as far as it has been spoken.
type numeral struct {
	digits []byte
	// dictated marks one that is read out piece by piece, as a year, a telephone
	// number or decimals are. Its zeros are digits, not places for later words to fill.
	dictated bool
}

// parseNumeral takes digits with at most one point among them.
func parseNumeral(text string) numeral {
	if whole, ok := shiftPoint(text, 0); ok {
		return numeral{digits: []byte(whole)}
	}
	return numeral{[]byte(text), true}
}

// shiftPoint multiplies by a power of ten, if that makes a whole number of text.
func shiftPoint(text string, places int) (string, bool) {
	whole, decimals, _ := strings.Cut(text, ".")
	if whole+decimals == "" || strings.Trim(whole+decimals, "0123456789") != "" {
		return "", false
	}
	if decimals = strings.TrimRight(decimals, "0"); len(decimals) > places {
		return "", false
	}
	return cmp.Or(strings.TrimLeft(whole+decimals+strings.Repeat("0", places-len(decimals)), "0"), "0"), true
}

func (n *numeral) empty() bool          { return len(n.digits) == 0 }
func (n *numeral) isZero() bool         { return !n.dictated && string(n.digits) == "0" }
func (n *numeral) awaitsDecimals() bool { return bytes.HasSuffix(n.digits, []byte(".")) }

func (n *numeral) dictate(digits string) {
	if n.isZero() {
		n.digits = nil
	}
	n.digits, n.dictated = append(n.digits, digits...), true
}

// add takes a value below 100. It fills the zeros of "twenty" or "two hundred", and
// otherwise follows the digits so far.
func (n *numeral) add(value int, before term) {
	digits := strconv.Itoa(value)
	hasRoom := bytes.HasSuffix(n.digits, []byte("00")[:len(digits)]) && !before.is(unit)
	switch {
	case n.empty() || n.isZero():
		n.digits = []byte(digits)
	case hasRoom && (!n.dictated || before.is(tens) && value < 10):
		copy(n.digits[len(n.digits)-len(digits):], digits)
	default:
		n.dictate(digits)
	}
}

// multiply takes a word such as "thousand" by its count of zeros. It reports false,
// and does nothing, where the result would not be whole.
func (n *numeral) multiply(zeros int) bool {
	if n.empty() {
		n.digits = []byte("1")
	}
	// In "two million five thousand" only the five is multiplied.
	cut := 0
	if !n.dictated {
		cut = max(len(n.digits)-3, 0)
	}
	product, ok := shiftPoint(string(n.digits[cut:]), zeros)
	if !ok {
		return false
	}
	var sum, term big.Int
	sum.SetString(string(n.digits[:cut])+"000", 10)
	term.SetString(product, 10)
	*n = numeral{digits: sum.Add(&sum, &term).Append(nil, 10)}
	return true
}
