package trace

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/unpack"
	"github.com/tokentape/tokentape/internal/strictjson"
)

const (
	// maxLine leaves room for the largest body in base64.
	maxLine = 2 * load.MaxBody
	// freeValues leaves room for the most hash ids that a dataset's row can have.
	freeValues = 1 << 20
)

var errLongLine = errors.New("the line is longer than 1 GiB")

// readLine returns the next line, which is valid until the next read, or io.EOF.
// Unlike bufio.Scanner it looks at each byte once, however short the reads are.
func readLine(in *bufio.Reader) ([]byte, error) {
	piece, err := in.ReadSlice('\n')
	if err == nil || len(piece) == 0 {
		return piece, err
	}
	var line unpack.Buffer
	defer line.Close()
	var counter strictjson.Counter
	for ; ; piece, err = in.ReadSlice('\n') {
		more := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !more && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if line.Len()+len(piece) > maxLine {
			return nil, errLongLine
		}
		counter.Add(piece)
		if err := cmp.Or(counter.CheckDensity(freeValues), line.Append(piece)); err != nil {
			return nil, err
		}
		if !more {
			return line.Bytes()
		}
	}
}
