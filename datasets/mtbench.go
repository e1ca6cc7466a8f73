package datasets

// mtBenchKind has only the user's turns, as a list of texts.
var mtBenchKind = &kind{
	name: "mt-bench",
	is: func(r *row) bool {
		_, ok := r.get("turns").list()
		return ok
	},
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		if err := r.need("turns"); err != nil {
			return err
		}
		return dec.readTurns(r, r.unpacked(r.get("turns")).items(), s)
	},
}
