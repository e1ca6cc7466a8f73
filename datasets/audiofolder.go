package datasets

// audioFolderKind is Hugging Face's layout: clips, and a metadata table that
// names them. Its twin for images has a prompt, and is read as custom prompts.
var audioFolderKind = &kind{
	name:   "audiofolder",
	speech: true,
	is:     func(r *row) bool { return r.has("file_name") && !r.has("prompt") },
	read:   clipIn("file_name"),
}
