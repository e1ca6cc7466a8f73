// Package dialect knows what the requests and replies of each inference API
// look like. Each API has one file, and the table in dialect.go lists them.
//
// A reply's Content-Type says whether it is server-sent events, JSON lines or one
// body. The request's stream flag does not, since errors come as plain JSON and
// some servers ignore the flag. Lines may end in LF, CRLF or CR, and a read may
// end at any byte.
//
// To add an API:
//
//  1. Copy a neighbour such as tgi.go. Its frame function says what one frame's
//     JSON holds, with the calls that Dialect lists. Its grammar says where a
//     request keeps its prompt and its cap, which is all that edits and shapes need.
//  2. List it in the table.
//  3. Add its frames to replyCases and its request to requestCases. The tests
//     then cut each reply at every byte, and use it as a seed for fuzzing.
package dialect
