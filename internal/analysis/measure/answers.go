package measure

// Answers counts what the ok replies of generating APIs say. Package answer fills
// it, in a pass of its own, and has the names of the checks and of the reasons.
type Answers struct {
	// FinishReasons are in the engines' words. They cover every answer, sampled or not.
	FinishReasons map[string]int
	// Total is Judged and all of NotJudged, which counts by reason.
	Total, Judged int
	NotJudged     map[string]int
	// Malformed counts the judged answers that failed any check, and Failed those
	// that failed each.
	Malformed int
	Failed    map[string]int
	// UnusableSchema counts the judged answers that could not be held to a schema,
	// and CutInLoop those that were looping when their cap cut them.
	UnusableSchema, CutInLoop int
}

// MalformedShare is the malformed part of the judged answers, from 0 to 1.
func (a *Answers) MalformedShare() Number { return Ratio(a.Malformed, a.Judged) }
