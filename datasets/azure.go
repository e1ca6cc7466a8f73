package datasets

// azureKind is the Azure LLM inference traces of 2023 and 2024, and the multimodal one.
var azureKind = &kind{
	name:  "azure",
	timed: true,
	is:    func(r *row) bool { return r.has("TIMESTAMP", "ContextTokens", "GeneratedTokens") },
	read:  readAzure,
}

func readAzure(_ *rowDecoder, r *row, s *Sample) (err error) {
	if err := r.need("TIMESTAMP", "ContextTokens", "GeneratedTokens"); err != nil {
		return err
	}
	if s.At, err = sinceEpoch("TIMESTAMP", r.get("TIMESTAMP").label()); err != nil {
		return err
	}
	if r.has("NumImages") {
		if s.NumImages, err = r.count("NumImages"); err != nil {
			return err
		}
	}
	return r.lengths("ContextTokens", "GeneratedTokens", s)
}
