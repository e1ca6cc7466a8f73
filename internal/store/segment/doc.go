// Package segment reads and writes the files of a capture. A segment is a bbolt
// database to which checksummed values are only ever appended. Together they make
// three compressed streams and an index of the first. What a record or a run holds
// is package capture's business: see its record.go and runrecord.go.
//
// The rest of this comment defines format 1, which capture/testdata pins. A uint is an
// unsigned varint and an int a zigzag varint, as in Protocol Buffers. A string is a
// uint length and as many bytes.
//
// # Names
//
//	RUN_000001.new                 being made; readers ignore it
//	RUN_000001.open                live; its writer holds bbolt's lock
//	RUN_000001_FIRST_LAST_CRC.seg  sealed, and never changed again
//
// FIRST and LAST, such as 20260301T120000.010Z, enclose the starts of the segment's
// exchanges; without any, they are the time of its last write. CRC is the CRC-32C of
// the file. An exchange is stored when it ends, so the spans of segments overlap.
//
// # Values
//
// The database has 1 KiB pages and one bucket, "tokentape", whose sequence is its
// number of values. A key is the value's number (4 bytes, big-endian, from 1) and a
// letter. A value is the CRC-32C of its key and payload (4 bytes, little-endian), then
// the payload. Readers pass over letters that they do not know.
//
//	f        The format, a uint. Always value 1.
//	r        A record of the run, as JSON.
//	i        Index entries, one for each block of records: its first start (an int of
//	         Unix nanoseconds, less that of the entry before it in this value), then as
//	         uints its last start less the first, its count, and its offset and size in x.
//	x, q, p  A part of the stream of records, request bodies or reply bodies. The key
//	         goes on with the frame's number and the part's, as uints from 0.
//
// # Streams
//
// A stream is cut into frames of 32 KiB (x), 512 KiB (q) or 128 KiB (p) before
// compression, and offsets count those bytes. A frame's parts, joined, are a zstd
// frame; the last of a stream may lack its end.
//
// Request bodies and shapes are cut into pieces where their content says, and q takes
// only the pieces that the segment has not seen lately. A body is stored as the ranges
// of q that spell it, so a reader need not know how it was cut. A generated reply that
// came in one piece may be stored in q too, where the next turn finds it.
package segment
