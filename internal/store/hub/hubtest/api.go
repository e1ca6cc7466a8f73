package hubtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	convertedBranch = "refs%2Fconvert%2Fparquet"
	// pageSize is small, so that most listings have several pages.
	pageSize = 3
)

// branch returns the files of a revision, which is escaped as in a URL.
func (r Repo) branch(revision string) (map[string][]byte, bool) {
	if revision != convertedBranch {
		return r.Files, revision == "main" || revision == Commit(r.Files)
	}
	files := map[string][]byte{}
	for folder, shards := range r.Parquet {
		for i, shard := range shards {
			files[fmt.Sprintf("%s/%04d.parquet", folder, i)] = shard
		}
	}
	return files, len(files) > 0
}

func (r Repo) serveTree(w http.ResponseWriter, req *http.Request, revision string) {
	files, ok := r.branch(revision)
	if !ok {
		refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id")
		return
	}
	type entry struct {
		Type string `json:"type"`
		Path string `json:"path"`
		Size int    `json:"size"`
	}
	entries := []entry{{Type: "directory", Path: "data"}}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, entry{"file", path, len(files[path])})
	}
	first, _ := strconv.Atoi(req.URL.Query().Get("cursor"))
	end := min(first+pageSize, len(entries))
	if end < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?recursive=true&cursor=%d>; rel="next"`, req.Host, req.URL.EscapedPath(), end))
	}
	_ = json.NewEncoder(w).Encode(entries[first:end])
}

func (r Repo) serveParquet(w http.ResponseWriter, req *http.Request, base, id, rest string) {
	if len(r.Parquet) == 0 {
		refuse(w, http.StatusInternalServerError, "", "The dataset has no Parquet files.")
		return
	}
	links := map[string]map[string][]string{}
	for folder, shards := range r.Parquet {
		config, stored, _ := strings.Cut(folder, "/")
		split := strings.TrimPrefix(stored, "partial-")
		if links[config] == nil {
			links[config] = map[string][]string{}
		}
		for i := range shards {
			name := fmt.Sprintf("%s/%s/%d.parquet", url.PathEscape(config), split, i)
			if name == rest {
				file := fmt.Sprintf("%s/%s/resolve/%s/%s/%s/%04d.parquet", base, id, convertedBranch, url.PathEscape(config), stored, i)
				http.Redirect(w, req, file, http.StatusFound)
				return
			}
			links[config][split] = append(links[config][split], base+"/api/"+id+"/parquet/"+name)
		}
	}
	if rest != "" {
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
		return
	}
	_ = json.NewEncoder(w).Encode(links)
}
