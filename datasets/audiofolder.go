package datasets

// audioFolderKind is Hugging Face's layout: clips, and a metadata table that
// names them. Its twin for images has a prompt, and is read as custom prompts.
var audioFolderKind = &kind{
	name:   "audiofolder",
	speech: true,
	is: func(r *row) bool {
		name := r.get("file_name")
		return r.has("file_name") && (name.isNull() && !r.has("prompt") || audioName.MatchString(name.label()))
	},
	read: clipIn("file_name"),
}
