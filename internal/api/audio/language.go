package audio

import (
	"strings"

	"golang.org/x/text/language"
)

// LanguageCode returns the ISO 639-1 code that transcription APIs take, for a
// dataset's "fr", "fr_FR", "fra" or "French". It returns "" for a name that says
// that the language is unknown, and any other as it is.
func LanguageCode(name string) string {
	name = strings.TrimSpace(name)
	lower := strings.ToLower(name)
	word := lower[:strings.IndexAny(lower+" ", "-_ ")]
	if code, ok := languageCodes[word]; ok {
		return code
	}
	if base, err := language.ParseBase(word); err == nil {
		return base.String()
	}
	return name
}

// languageCodes goes by the first word of the English name. The full tables of
// x/text/language/display would add megabytes to the binary.
var languageCodes = func() map[string]string {
	codes := map[string]string{}
	for pair := range strings.FieldsSeq(`
		und= unknown= none= n/a= mul= cmn=zh mandarin=zh cantonese=yue farsi=fa filipino=tl
		afrikaans=af albanian=sq amharic=am arabic=ar armenian=hy assamese=as azerbaijani=az bashkir=ba basque=eu
		belarusian=be bengali=bn bosnian=bs breton=br bulgarian=bg burmese=my catalan=ca chinese=zh croatian=hr
		czech=cs danish=da dutch=nl english=en estonian=et faroese=fo finnish=fi french=fr galician=gl georgian=ka
		german=de greek=el gujarati=gu haitian=ht hausa=ha hawaiian=haw hebrew=he hindi=hi hungarian=hu icelandic=is
		indonesian=id irish=ga italian=it japanese=ja javanese=jv kannada=kn kazakh=kk khmer=km korean=ko lao=lo
		latin=la latvian=lv lingala=ln lithuanian=lt luxembourgish=lb macedonian=mk malagasy=mg malay=ms
		malayalam=ml maltese=mt maori=mi marathi=mr mongolian=mn nepali=ne norwegian=no occitan=oc pashto=ps
		persian=fa polish=pl portuguese=pt punjabi=pa romanian=ro russian=ru sanskrit=sa serbian=sr shona=sn
		sindhi=sd sinhala=si slovak=sk slovenian=sl somali=so spanish=es sundanese=su swahili=sw swedish=sv
		tagalog=tl tajik=tg tamil=ta tatar=tt telugu=te thai=th tibetan=bo turkish=tr turkmen=tk ukrainian=uk
		urdu=ur uzbek=uz vietnamese=vi welsh=cy yiddish=yi yoruba=yo zulu=zu`) {
		name, code, _ := strings.Cut(pair, "=")
		codes[name] = code
	}
	return codes
}()
