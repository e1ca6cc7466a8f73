package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// jsonFlags can also be given a part at a time, as in --extra-body.a.b 1.
var jsonFlags = []string{"extra-body", "chat-template-kwargs", "random-range-ratio"}

// jsonPartFlag is the hidden flag that collects those parts, as FLAG.PATH=VALUE.
const jsonPartFlag = "json-part"

// rewriteCompatFlags rewrites the flags of vLLM and fib that pflag cannot read.
func rewriteCompatFlags(root *cobra.Command, args []string) []string {
	if cmd, _, err := root.Find(args); err != nil || cmd.Flags().Lookup(jsonPartFlag) == nil {
		return args
	}
	var rewritten []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, _, hasValue := strings.Cut(arg, "=")
		whole, _, dotted := strings.Cut(strings.ReplaceAll(name, "_", "-"), ".")
		whole, isFlag := strings.CutPrefix(whole, "--")
		switch {
		case name == "-rps":
			arg = "--requests-per-second" + arg[len(name):]
		case isFlag && dotted && slices.Contains(jsonFlags, whole):
			if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
				i++
				arg += "=" + args[i]
			}
			arg = "--" + jsonPartFlag + "=" + arg[len("--"):]
		}
		rewritten = append(rewritten, arg)
	}
	return rewritten
}

// joinJSONParts sets each part in the value of its flag.
func joinJSONParts(flags *pflag.FlagSet) error {
	parts, _ := flags.GetStringArray(jsonPartFlag)
	for _, part := range parts {
		name, text, hasValue := strings.Cut(part, "=")
		whole, keys, _ := strings.Cut(name, ".")
		keys, isList := strings.CutSuffix(keys, "+")
		flag := flags.Lookup(whole)
		if flag == nil || !hasValue || slices.Contains(strings.Split(keys, "."), "") {
			return usageErrorf("--%s wants a key and a value, such as --extra-body.a.b 1", name)
		}
		object, err := "{}", error(nil)
		if flag.Changed {
			if _, err := jsonObject(whole, flag.Value.String()); err != nil {
				return err
			}
			object = flag.Value.String()
		}
		var path []string
		for key := range strings.SplitSeq(keys, ".") {
			path = append(path, ":"+gjson.Escape(key)) // without the colon, sjson takes a number for an index
		}
		values := []string{text}
		if isList {
			path, values = append(path, "-1"), strings.Split(text, ",")
		}
		for _, value := range values {
			if !json.Valid([]byte(value)) {
				quoted, _ := json.Marshal(value) // a string always encodes
				value = string(quoted)
			}
			if object, err = sjson.SetRaw(object, strings.Join(path, "."), value); err != nil {
				return &exitError{exitUsage, fmt.Errorf("--%s: %w", name, err)}
			}
		}
		if err := flags.Set(whole, object); err != nil {
			return err
		}
	}
	return nil
}
