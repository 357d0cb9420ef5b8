package run

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

const (
	progressInterval = 200 * time.Millisecond
	// The command's own output keeps this much of the line.
	leftMargin   = 20
	defaultWidth = 80
)

// statusLine shares a terminal with the command. So its text goes at the right
// edge of the current line, and the cursor goes back to where the command left it.
type statusLine struct {
	terminal *os.File

	mu     sync.Mutex
	column int // where the text on the screen begins, or zero
}

// follow shows what describe returns, until stop is called.
func (l *statusLine) follow(describe func() string) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(progressInterval):
				l.show(describe())
			case <-done:
				return
			}
		}
	}()
	return func() {
		done <- struct{}{} // Taken only between two drawings.
		l.erase()
	}
}

func (l *statusLine) erase() { l.show("") }

func (l *statusLine) show(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if text == "" && l.column == 0 {
		return
	}
	width, _, err := term.GetSize(int(l.terminal.Fd()))
	if err != nil || !inForeground() {
		return
	}
	if width == 0 {
		width = defaultWidth
	}
	var erase string
	if l.column > 0 {
		erase = fmt.Sprintf("\x1b[%dG\x1b[K", l.column)
	}
	l.column = 0
	if text = clip(text, width-leftMargin-1); text != "" {
		l.column = width - uniseg.StringWidth(text)
		text = fmt.Sprintf("\x1b[%dG%s", l.column, text)
	}
	fmt.Fprintf(l.terminal, "\x1b7%s%s\x1b8", erase, text)
}

func clip(text string, width int) string {
	runes := []rune(text)
	for len(runes) > 0 && uniseg.StringWidth(string(runes)) > width {
		runes = runes[:len(runes)-1]
	}
	return string(runes)
}
