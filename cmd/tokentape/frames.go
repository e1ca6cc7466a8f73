package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/render"
)

const frameEvery = 2 * time.Second

// frameWriter returns how the frames of report --watch reach stdout, and how often.
func frameWriter(asJSON bool) (draw func(*render.Frame) error, every time.Duration) {
	switch {
	case asJSON:
		return printFrameJSON, frameEvery
	case term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb":
		fmt.Print(clearScreen)
		return redrawFrame, frameEvery
	}
	return printFrame, plainProgressEvery
}

// ANSI sequences. Drawing over the frame before, and not on a blank screen, avoids flicker.
const (
	clearScreen = "\x1b[2J"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

func redrawFrame(frame *render.Frame) error {
	screen := render.Screen{Columns: 80, Rows: 24}
	if columns, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && columns > 1 && rows > 0 {
		screen = render.Screen{Columns: columns, Rows: rows}
	}
	screen.Columns-- // clearLine would erase a character in the last column
	_, err := fmt.Print(cursorHome, strings.Join(frame.Lines(screen), clearLine+"\n"), clearLine+"\n"+clearBelow)
	return err
}

func printFrame(frame *render.Frame) error {
	_, err := fmt.Print(strings.Join(frame.Lines(render.Screen{}), "\n"), "\n\n")
	return err
}

func printFrameJSON(frame *render.Frame) error {
	return render.NewEncoder(os.Stdout).Encode(frame.Object())
}
