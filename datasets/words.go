package datasets

import (
	"slices"
	"strings"
)

// words are each one token after a space for Llama 2 and 3, Qwen3, Gemma 3,
// DeepSeek V3 and GPT-2. They are sorted.
var words = strings.Fields(`
	about after again air all also and animal answer any area around ask back base because bed before
	begin best between big bird black blue boat body book both box boy bring build call can car care
	carry case change check child city class clear close cold color come common could country course cover
	cross cut dark day deep develop direct dog door down draw drive each early earth east end enough
	even ever every example eye face fact fall family far farm fast father feel few field figure
	fill final find fire first fish five follow food foot force form four free friend from front full
	game girl give gold good great green ground group grow half hand happen hard head hear heat help
	here high hold home horse hot hour house idea island just keep kind king know land large last late
	lead learn leave left letter life light like line list little live long look low machine main make
	many map mark mean mind money moon more morning most mother mountain move much music name near need
	never new next night north note number object often old only open order other over own page paper
	part pass people person picture piece place plain plan plant play point power product question quick
	rain reach read ready real record red rest right river road rock room round rule run same school
	science sea second see ship short show side simple sleep slow small snow song soon sound south space
	stand star start state step still stop story street strong study sun system table take talk tell
	thing think three time town travel tree true turn under unit until voice wait walk warm watch water
	week west wheel white whole wind wood word work world write year young`)

// commonWords stands in for a tokenizer, with a word for a token.
type commonWords struct{}

func (commonWords) VocabSize() int     { return len(words) }
func (commonWords) IsSpecial(int) bool { return false }
func (commonWords) SpecialCount() int  { return 0 }

func (commonWords) Encode(text string) (ids []int) {
	for word := range strings.FieldsSeq(text) {
		id, _ := slices.BinarySearch(words, word)
		ids = append(ids, id)
	}
	return ids
}

func (commonWords) Decode(ids []int) string {
	chosen := make([]string, len(ids))
	for i, id := range ids {
		chosen[i] = words[id]
	}
	return strings.Join(chosen, " ")
}
