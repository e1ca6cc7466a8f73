package hub

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// tableKinds holds the endings of files of rows, most wanted first.
var tableKinds = []string{".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv"}

// These match the files of a folder of media, on the Hub and on disk alike.
var (
	AudioName    = regexp.MustCompile(`(?i)\.(wav|flac|mp3|ogg|oga|opus|m4a|webm|weba)$`)
	ImageName    = regexp.MustCompile(`(?i)\.(jpe?g|png|webp|gif|bmp|tiff?)$`)
	MetadataName = regexp.MustCompile(`(^|/)metadata\.(csv|jsonl|parquet)$`)
)

var (
	notData     = regexp.MustCompile(`(^|/)(\.|__|(dataset_infos?|dataset_dict|config|state)\.json$)`)
	shardName   = regexp.MustCompile(`^data/([\w.]+)-\d{5}-of-\d{5}`)
	splitWord   = regexp.MustCompile(`(?:^|[-._ 0-9/])(train|training|validation|valid|val|dev|test|testing|eval|evaluation)[-._ 0-9/]`)
	splitOfWord = map[string]string{
		"training": "train",
		"valid":    "validation", "val": "validation", "dev": "validation",
		"testing": "test", "eval": "test", "evaluation": "test",
	}
)

func tableKind(name string) string {
	return path.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".zst"))
}

func isMedia(name string) bool { return AudioName.MatchString(name) || ImageName.MatchString(name) }

func isData(name string) bool {
	return !notData.MatchString(name) && (isMedia(name) || slices.Contains(tableKinds, tableKind(name)))
}

func keep(paths []string, wanted func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !wanted(p) })
}

// layOut sorts a repository's files into configs and splits, by its README or
// else by their names, as the datasets library does.
func layOut(r Repo, paths []string, configs []cardConfig) catalogue {
	paths = keep(paths, isData)
	if len(configs) == 0 {
		configs = []cardConfig{{}}
	}
	var cat catalogue
	for _, config := range configs {
		name := cmp.Or(config.Name, "default")
		if config.Default {
			cat.preferred = name
		}
		for split, members := range config.splits(paths) {
			for _, p := range oneKind(members) {
				cat.add(name, split, r.File(p))
			}
		}
	}
	return cat
}

func (c cardConfig) splits(paths []string) map[string][]string {
	if len(c.Files) == 0 {
		return splitsByName(keep(paths, globMatcher(path.Join(c.Dir, "**"))))
	}
	splits := map[string][]string{}
	for _, files := range c.Files {
		for _, glob := range files.Globs {
			split := cmp.Or(files.Split, "train")
			splits[split] = append(splits[split], keep(paths, globMatcher(path.Join(c.Dir, glob)))...)
		}
	}
	return splits
}

// splitsByName goes by shards such as data/SPLIT-00000-of-00003.parquet, else by words
// such as train, dev and test. Without either, all is the split "train".
func splitsByName(paths []string) map[string][]string {
	for _, pattern := range []*regexp.Regexp{shardName, splitWord} {
		splits := map[string][]string{}
		for _, p := range paths {
			if m := pattern.FindStringSubmatch(p); m != nil {
				split := m[1]
				if pattern == splitWord {
					split = cmp.Or(splitOfWord[split], split)
				}
				splits[split] = append(splits[split], p)
			}
		}
		if len(splits) > 0 {
			return splits
		}
	}
	// Beside tables at the top, folders tend to hold raw or older versions.
	if top := keep(paths, func(p string) bool { return !strings.Contains(p, "/") && isTable(p) }); len(top) > 0 {
		paths = top
	}
	return map[string][]string{"train": paths}
}

func isTable(name string) bool { return !isMedia(name) && !MetadataName.MatchString(name) }

// oneKind keeps one form of data that was uploaded in several.
func oneKind(paths []string) []string {
	for _, kind := range tableKinds {
		if tables := keep(paths, func(p string) bool { return isTable(p) && tableKind(p) == kind }); len(tables) > 0 {
			return tables
		}
	}
	return append(keep(paths, MetadataName.MatchString), keep(paths, isMedia)...)
}

var globSyntax = strings.NewReplacer(`\*\*/`, `(?:.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[!`, `[^`, `\[`, `[`, `\]`, `]`)

func globMatcher(glob string) func(string) bool {
	pattern, err := regexp.Compile("^" + globSyntax.Replace(regexp.QuoteMeta(glob)) + "$")
	if err != nil {
		return func(name string) bool { return name == glob }
	}
	return pattern.MatchString
}
