// Package manual has only tests. They run the commands of the README and of each
// guide as they are written, and check the links of all pages.
//
// A page runs in an empty folder, in one bash, in a network namespace with only
// loopback. testdata/PAGE.sh is sourced first, and provides what the page says that
// the reader has, such as an engine or a capture; $CHECKOUT is the repository.
//
// A block fenced as sh holds commands. In one fenced as console, "$ " begins a
// command and the other lines are its output. A command must succeed, unless the
// next is "echo $?". One that ends in "&" is waited for until it listens.
//
// The lines that a page shows must be in the real output, in their order. "..."
// stands for anything, and numbers and ids may differ, but not an exit status.
package manual
