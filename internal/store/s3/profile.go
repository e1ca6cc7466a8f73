package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

func firstSet(variables ...string) string {
	for _, name := range variables {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

// readINI reads the file that a variable names, or else the one in ~/.aws. A
// missing file is empty.
func readINI(variable, name string) (*ini.File, error) {
	home, _ := os.UserHomeDir() // without one there is no such file
	path := cmp.Or(os.Getenv(variable), filepath.Join(home, ".aws", name))
	file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true, SkipUnrecognizableLines: true}, path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	} else if err != nil {
		// The parser quotes the line, which may hold a key.
		return nil, fmt.Errorf("%s is not an INI file", path)
	}
	return file, nil
}

// readProfile returns the chosen profile of the AWS config file, which may be empty.
func readProfile() (*ini.Section, error) {
	file, err := readINI("AWS_CONFIG_FILE", "config")
	if err != nil {
		return nil, err
	}
	if name := os.Getenv("AWS_PROFILE"); name != "" && name != "default" {
		return file.Section("profile " + name), nil
	}
	return file.Section("default"), nil
}

// valueOf does not add a missing key to the profile, as its Key method would.
func valueOf(profile *ini.Section, key string) string { return profile.KeysHash()[key] }

// s3Setting returns one of the indented lines under a profile's "s3 =".
func s3Setting(profile *ini.Section, key string) string {
	if !profile.HasKey("s3") {
		return ""
	}
	for _, line := range profile.Key("s3").NestedValues() {
		if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
