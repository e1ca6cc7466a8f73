package datasets

// nemoKind is a manifest of NVIDIA NeMo.
var nemoKind = &kind{
	name:   "nemo",
	speech: true,
	is:     func(r *row) bool { return r.has("audio_filepath") },
	read:   clipIn("audio_filepath"),
}
