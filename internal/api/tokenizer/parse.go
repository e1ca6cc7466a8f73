package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

// parse reads the content of a tokenizer.json. It refuses a component that it
// does not know, since leaving one out would give wrong ids without a sign.
func parse(data []byte) (*Tokenizer, error) {
	// Unlike gjson's check, this one bounds the nesting.
	if !json.Valid(data) {
		return nil, fmt.Errorf("not a tokenizer.json: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	file := gjson.ParseBytes(data).Map()
	if !file["model"].IsObject() {
		return nil, errors.New(`not a tokenizer.json: it has no "model"`)
	}
	t := &Tokenizer{special: map[int]bool{}}
	var err error
	if t.model, err = parseModel(file["model"].Map()); err != nil {
		return nil, err
	}
	stages := []struct {
		key, listKey string
		add          func(gjson.Result) error
	}{
		{"normalizer", "normalizers", t.addNormalizer},
		{"pre_tokenizer", "pretokenizers", t.addSplitter},
		{"post_processor", "processors", t.addPostProcessor},
		{"decoder", "decoders", t.addDecoder},
	}
	for _, stage := range stages {
		if err := eachComponent(file[stage.key], stage.listKey, 0, stage.add); err != nil {
			return nil, fmt.Errorf("%s: %w", stage.key, err)
		}
	}
	t.model.planCuts()
	for _, token := range file["added_tokens"].Array() {
		if err := t.addToken(token); err != nil {
			return nil, err
		}
	}
	return t, nil
}

const maxSequenceDepth = 8

// eachComponent visits a component or, in order, the members of a Sequence.
func eachComponent(c gjson.Result, listKey string, depth int, visit func(gjson.Result) error) error {
	switch {
	case c.Type == gjson.Null:
		return nil
	case c.Get("type").Str != "Sequence":
		return visit(c)
	case depth == maxSequenceDepth:
		return fmt.Errorf("sequences are nested more than %d deep", maxSequenceDepth)
	}
	for _, member := range c.Get(listKey).Array() {
		if err := eachComponent(member, listKey, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

func unsupported(c gjson.Result) error {
	return fmt.Errorf("the type %q is not supported", c.Get("type").Str)
}

func (t *Tokenizer) addPostProcessor(c gjson.Result) error {
	switch c.Get("type").Str {
	case "ByteLevel": // it changes only offsets
	case "RobertaProcessing", "BertProcessing":
		t.before = append([]int{int(c.Get("cls.1").Int())}, t.before...)
		t.after = append(t.after, int(c.Get("sep.1").Int()))
	case "TemplateProcessing":
		specials := c.Get("special_tokens").Map()
		var before []int
		side := &before
		for _, item := range c.Get("single").Array() {
			if item.Get("Sequence").Exists() {
				side = &t.after
				continue
			}
			name := item.Get("SpecialToken.id").Str
			if !specials[name].Exists() {
				return fmt.Errorf("the template uses %q, which it does not define", name)
			}
			for _, id := range specials[name].Get("ids").Array() {
				*side = append(*side, int(id.Int()))
			}
		}
		t.before = append(before, t.before...)
	default:
		return unsupported(c)
	}
	return nil
}
